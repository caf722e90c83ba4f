import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from os import environ
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Served:
    address: str
    temporary: Path


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The real command, on a free port and with a temporary folder of its own."""
    pytest.importorskip("shiny")
    temporary = tmp_path_factory.mktemp("served")
    command = [sys.executable, "-m", "scalegauge", "app", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**environ, "TMPDIR": str(temporary)}) as app:
        try:
            yield Served(re.search(r"http://\S+", app.stdout.readline())[0], temporary)
        finally:
            app.send_signal(signal.SIGTERM)
            app.wait(20)
    assert not list(temporary.glob("*/*/*.*")), "uploads were left behind"
