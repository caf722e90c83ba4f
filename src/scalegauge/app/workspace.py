"""One page's private folder, and the process that works in it. Both go when the page is closed or reloaded."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory, gettempdir, mkdtemp
from typing import Any

from scalegauge.errors import InputError

Reply = dict[str, Any]
LONGEST_NAME = 255  # bytes
_STEPS = {"outline": "Reading the file", "view": "Analysing", "save": "Writing the file"}


class Workspace:
    def __init__(self, show_progress: Callable[[Reply], Awaitable[None]]) -> None:
        self.folder = TemporaryDirectory(prefix="scalegauge-", ignore_cleanup_errors=True)
        self._show_progress, self._turn, self._is_closed = show_progress, asyncio.Lock(), False
        self._process = self._started()

    def place(self, name: str) -> Path:
        """A new path with this file name."""
        plain = re.sub(r'[\x00-\x1f<>:"|?*]', "_", PureWindowsPath(name).name)
        plain = plain.encode(errors="replace")[-LONGEST_NAME:].decode(errors="ignore")
        return Path(mkdtemp(dir=self.folder.name), plain if plain.strip(". ") else "data")

    def receive(self, upload: Any) -> Path:
        """An uploaded file, under its own name."""
        # The browser can set any input, so the path counts only if it is one of Shiny's upload folders.
        source = Path(upload[0]["datapath"]).resolve()
        folder = source.parent.parent
        if folder.parent != Path(gettempdir()).resolve() or not folder.name.startswith("fileupload-"):
            raise InputError("That is not an uploaded file. Choose the file again.")
        return Path(shutil.move(source, self.place(str(upload[0]["name"]))))

    async def ask(self, job: str, **arguments: Any) -> Reply:
        """The worker's reply, or a `problem`. Cancelling this abandons the work."""
        async with self._turn:
            process, reply = self._process, None
            try:
                await self._show_progress({"progress": _STEPS[job]})
                reply = await self._exchange(process, json.dumps({"job": job, **arguments}, default=str))
            finally:
                if reply is None and process is self._process:
                    self.abandon()
                await self._show_progress({})
        if reply is None:
            return {"problem": "The work was stopped before it ended. If you did not stop it, memory may have run out."}
        if problem := reply.get("problem"):
            reply["problem"] = re.sub(re.escape(self.folder.name) + r"[/\\]\w+[/\\]", "", problem)
        return reply

    async def _exchange(self, process: Any, request: str) -> Reply | None:
        with suppress(OSError, ValueError):  # of a pipe whose process has ended
            print(request, file=process.stdin, flush=True)
            while "progress" in (reply := json.loads(await asyncio.to_thread(process.stdout.readline))):
                await self._show_progress(reply)
            return reply
        return None

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    def abandon(self) -> None:
        """End the worker, and start the next, which takes a second to load."""
        self._process.kill()
        self._process.wait()
        if not self._is_closed:
            self._process = self._started()

    def close(self) -> None:
        self._is_closed = True
        self.abandon()
        self.folder.cleanup()

    @staticmethod
    def _started() -> "subprocess.Popen[str]":
        # In a group of its own it does not hear Ctrl-C; it ends when its input does.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "scalegauge.app.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
