import json
import shlex
import socket
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from simulated_answers import likert

import scalegauge as sg
from scalegauge.app import serve
from scalegauge.app.fields import FIRST, command_line, fields_of
from scalegauge.cli import main


def status(served, **headers):
    connection = HTTPConnection(urlsplit(served.address).netloc, timeout=30)
    connection.request("GET", "/", headers=headers)
    return connection.getresponse().status


def open_socket(served, origin):
    from websockets.sync.client import connect

    return connect(served.address.replace("http", "ws") + "websocket/", origin=origin, proxy=None, open_timeout=30)


def test_only_requests_from_the_page_itself_are_answered(served):
    from websockets.exceptions import InvalidStatus

    assert served.address.startswith("http://127.0.0.1:")
    assert status(served) == 200
    assert status(served, Host="site.invalid") == 403
    assert status(served, Origin="http://site.invalid") == 403
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(served, "http://site.invalid")


def test_a_page_cannot_pass_off_a_path_as_an_upload(served, tmp_path):
    (tmp_path / "private.csv").write_text("hidden,column\n1,2\n")
    upload = [{"name": "a.csv", "size": 1, "type": "", "datapath": str(tmp_path / "private.csv")}]
    with open_socket(served, served.address.rstrip("/")) as page:
        page.send(
            json.dumps({"method": "init", "data": {"upload": upload, ".clientdata_output_preview_hidden": False}})
        )
        shown = next(
            text for text in iter(lambda: page.recv(30), None) if '"preview": {' in text or '"preview":{' in text
        )
    assert "not an uploaded file" in shown
    assert "hidden" not in shown


def test_an_uploads_name_cannot_leave_the_workspace():
    pytest.importorskip("shiny")
    from scalegauge.app.session import Workspace

    workspace = Workspace()
    with workspace.folder as folder:
        for name in ("../../a.csv", "/a.csv", "..\\..\\a.csv", "..", "", "a\0b"):
            assert str(workspace.place(name).resolve().parent.parent) == folder


def test_no_field_names_a_path_or_an_address():
    offered = {field.option.name for verb in FIRST for field in fields_of(verb)}
    assert not offered & {"data", "save", "save_draws", "anchor", "calibration", "scheduler"}
    assert offered >= {name for names in FIRST.values() for name in names}
    assert all(field.help for verb in FIRST for field in fields_of(verb))


def test_the_command_repeats_what_was_entered(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    likert().rename(columns={"q1": "it's -q1", "school": "-school"}).to_csv("-my data.csv", index=False)
    entered = {
        "scales": "a=it's -q1,q2\nb=q3,q4\n",
        "cluster": ("-school",),
        "missing_codes": "-9\nDon't know",
        "unbounded": True,
        "confidence": "0.9",
        "construct": "individual",
    }
    options = {field.option.name: field.value(entered.get(field.option.name)) for field in fields_of("reliability")}
    options = {name: value for name, value in options.items() if value is not None}
    assert set(options) == set(entered) - {"construct"}
    assert main([*shlex.split(command_line("reliability", "-my data.csv", options))[1:], "--json"]) == 0
    direct = sg.reliability("./-my data.csv", **options)
    assert json.loads(capsys.readouterr().out) == json.loads(direct.to_json())


def test_a_port_in_use_is_refused():
    pytest.importorskip("shiny")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(sg.InputError, match="--port"):
        serve(taken.getsockname()[1], False)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "shiny", None)
    with pytest.raises(sg.InputError, match=r"\[app\]"):
        serve(0, False)
