import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from os import environ

import pytest

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


@dataclass(frozen=True)
class Served:
    address: str
    process: subprocess.Popen


@contextmanager
def serving(temporary):
    """The real command, on a free port and with a temporary folder of its own."""
    pytest.importorskip("shiny")
    command = [sys.executable, "-m", "scalegauge", "app", "--port", "0", "--no-browser"]
    with (temporary / "log").open("w") as log:
        settings = {"stdout": subprocess.PIPE, "stderr": log, "env": {**environ, "TMPDIR": str(temporary)}}
        with subprocess.Popen(command, text=True, **settings) as app:
            try:
                yield Served(re.search(r"http://\S+", app.stdout.readline())[0], app)
            finally:
                app.send_signal(signal.SIGTERM)
                app.wait(20)
    assert not list(temporary.glob("*/*/*.*")), "uploads were left behind"


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture
def own_server(tmp_path_factory):
    with serving(temporary := tmp_path_factory.mktemp("served")) as server:
        yield server
    assert (temporary / "log").read_text() == ""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(request, browser):
    """The page, which must raise no script error or dialog, and ask no other address for anything."""
    address = request.getfixturevalue("own_server" if "own_server" in request.fixturenames else "served").address
    faults = []
    page = browser.new_page(viewport={"width": 1400, "height": 1000}, permissions=["clipboard-read", "clipboard-write"])
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on("request", lambda ask: None if ask.url.startswith((address, "data:")) else faults.append(ask.url))
    page.goto(address)
    page.get_by_text("Your data stay on this computer").wait_for()
    yield page
    page.context.close()
    assert faults == []
