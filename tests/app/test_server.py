import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from simulated_answers import likert

import scalegauge as sg
from scalegauge.app import serve
from scalegauge.app.entries import Entries, repeat_command
from scalegauge.app.fields import PARTS, fields_of
from scalegauge.app.outline import Outline, outline_of
from scalegauge.app.workspace import Workspace
from scalegauge.options import options_of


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
    workspace = Workspace(None)
    for name in ("../../a.csv", "/a.csv", "..\\..\\a.csv", "..", "", "a\0b"):
        assert str(workspace.place(name).resolve().parent.parent) == workspace.folder.name
    workspace.close()


def test_a_worker_that_dies_is_reported_and_replaced(tmp_path):
    likert().to_csv(tmp_path / "a.csv", index=False)

    async def use():
        async def die_once(step):
            if step and not replies:
                workspace._process.kill()

        workspace = Workspace(die_once)
        for _ in range(2):
            replies.append(await workspace.ask("outline", path=tmp_path / "a.csv", file={}))
        workspace.close()

    replies = []
    asyncio.run(use())
    assert "stopped before it ended" in replies[0]["problem"]
    assert replies[1]["n_rows"] == 120


@pytest.mark.parametrize("verb", PARTS)
def test_every_option_has_a_field_but_those_that_name_a_path_or_an_address(verb):
    fields = [*fields_of(verb), *fields_of("file")]
    left = options_of(getattr(sg, verb)).keys() - {field.name for field in fields}
    elsewhere = {"data", "save", "save_draws", "anchor", "calibration", "scheduler", "jobs"}
    assert left == elsewhere & options_of(getattr(sg, verb)).keys()
    assert all(field.help for field in fields)


OUTLINE = Outline(["q1", "q2", "q3", "my school", "kind"], values={"q1": ["Never", "Not often", "Often"]})


@pytest.mark.parametrize(
    ("verb", "name", "typed", "expected"),
    [
        *(("reliability", "items", [text], ["q1", "q2"]) for text in ("q1 q2", "q1, q2", "'q1' \"q2\"", "q1;q2")),
        ("reliability", "items", ["'q*'"], ["q*"]),
        ("reliability", "cluster", ["My school"], ["My school"]),
        ("reliability", "by", ['"my school" kind'], ["my school", "kind"]),
        *(("reliability", "missing_codes", [text], ["98", "99"]) for text in ("98 99", "98, 99", "98 and 99")),
        ("reliability", "missing_codes", ["Don't know"], ["Don't know"]),
        ("reliability", "levels", ['Never "Not often" often'], ["Never", "Not often", "often"]),
        ("reliability", "where", ["kind=a", "q1>=2", "q1>1", "kind=b"], ["kind=a,b", "q1>=2", "q1>1"]),
        ("reliability", "person", ["kind"], None),
        ("estimate", "cuts", "24, 42", [24, 42]),
        *(("estimate", "labels", text, ["very low", "high"]) for text in ("very low, high", '"very low" high')),
    ],
)
def test_what_is_typed(verb, name, typed, expected):
    entered = {f"{verb}_items": ["q1"], f"{verb}_{name}": typed}
    assert Entries(verb, entered.get, OUTLINE).options().get(name) == expected


@pytest.mark.parametrize("shell", ["bash", "pwsh"])
def test_the_command_repeats_what_was_entered(tmp_path, monkeypatch, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    name = f"-R&D {'x' * 100}.csv"
    likert().rename(columns={"q1": "it's -q1", "q2": "Q$2", "school": "-school.id"}).to_csv(name, index=False)
    entered = {
        **{"scales_name_1": "a", "scales_items_1": ["it's -q1", "Q$2"], "scales_name_2": "", "scales_items_2": ["q?"]},
        **{"cluster": ["-school.id"], "missing_codes": ["-9", "Don't know"], "where": ["q3<25"], "unbounded": True},
        **{"confidence": "0.9", "construct": "individual"},
    }
    entries = Entries(
        "reliability", lambda id: entered.get(id.removeprefix("reliability_")), outline_of(Path(name), {})
    )
    options = entries.options()
    assert options.keys() == {"scales", "cluster", "missing_codes", "where", "unbounded", "confidence"}
    line = repeat_command("reliability", name, options) + " --json"
    done = subprocess.run([shell, "-c", line], capture_output=True, check=True)
    assert json.loads(done.stdout) == json.loads(sg.reliability(f"./{name}", **options).to_json())


def test_a_port_in_use_is_refused():
    pytest.importorskip("shiny")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(sg.InputError, match="--port"):
        serve(taken.getsockname()[1], False)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "shiny", None)
    with pytest.raises(sg.InputError, match=r"\[app\]"):
        serve(0, False)
