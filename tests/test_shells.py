"""A command that we print gives the same words in bash, PowerShell and cmd."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scalegauge.words import command_line

WORDS = [
    "c*",
    "<25",
    "{item}_d{time}",
    "Q$1",
    "R&D.csv",
    "a=q1,q2",
    "Don't know",
    "kind!=preview",
    "cost in $",
    "é;(x)",
]
WORDS += ["--cuts=-0.5", "-9", "q1:q9", "@home", "a|b", "#1", "~x", "50%", "C:\\data\\a b.csv"]
SHELLS = {"bash": ["-c"], "pwsh": ["-NoProfile", "-Command"]}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_words_arrive(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "catch.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = "& " * (shell == "pwsh") + command_line([sys.executable, "catch.py", *WORDS])
    done = subprocess.run([shell, *SHELLS[shell], line], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout) == WORDS


@pytest.mark.parametrize("word", WORDS)
def test_cmd_sees_its_special_characters_only_between_double_quotes(word):
    stretches = command_line([word]).split('"')
    assert "".join(stretches) == word
    assert not set("".join(stretches[::2])) & set(" &|<>^(),;")


def documented_commands():
    root = Path(__file__).parents[1]
    pages = [root / "README.md", root / "CHANGELOG.md", *root.glob("docs/**/*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    blocks = "".join(re.findall(r"(?s)```.*?```", text))
    return re.findall(r"(?m)^(?:\$ )?(scalegauge [a-z-]+ .*?)(?: > \S+)?(?: +#.*)?$", blocks)


@pytest.mark.manual
@pytest.mark.parametrize("shell", SHELLS)
def test_documented_commands_read_alike_in_every_shell(shell, tmp_path):
    commands = documented_commands()
    outside_quotes = {command: "".join(command.split('"')[::2]) for command in commands}
    assert [command for command, text in outside_quotes.items() if set(text) & set("'&|<>^(),;*{}$\\")] == []
    (tmp_path / "catch.sh").write_text('printf "%s\\t" "$@"; echo')
    script = "\n".join(f"sh catch.sh {command}" for command in commands)
    done = subprocess.run([shell, *SHELLS[shell], script], cwd=tmp_path, capture_output=True, check=True, text=True)
    assert [line.split("\t")[:-1] for line in done.stdout.splitlines()] == [*map(shlex.split, commands)] != []
