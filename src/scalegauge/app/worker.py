"""The process that does a page's work. It reads requests and writes replies, each a line of JSON."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any

import scalegauge
from scalegauge.app.outline import outline_of
from scalegauge.errors import ScalegaugeError
from scalegauge.progress import Advance, Display, shown_by
from scalegauge.report.html import notebook_view
from scalegauge.results import Result

BETWEEN_UPDATES = 0.2  # seconds
Reply = dict[str, Any]


@lru_cache(maxsize=1)
def _result(call: str) -> Result:
    """A new worker, as after a cancelled download, finds the same result again."""
    verb, data, options = json.loads(call)
    return getattr(scalegauge, verb)(data, **options)


def outline(path: str, file: dict[str, Any]) -> Reply:
    return asdict(outline_of(Path(path), file))


def view(call: list[Any], calibration: str | None) -> Reply:
    result = _result(json.dumps(call))
    if calibration:
        result.save(calibration)  # type: ignore[attr-defined]
    sections = tuple(replace(each, role="main") if each.name == "persons" else each for each in result.sections)
    html = notebook_view(replace(result, sections=sections), plots=True)
    return {"html": html, "has_scores": result.row_scores is not None}


def save(call: list[Any], path: str) -> Reply:
    result = _result(json.dumps(call))
    (result.report if Path(path).stem == "report" else result.save_scores)(path)
    return {}


def _display(send: Callable[[Reply], None]) -> Display:
    @contextmanager
    def block(description: str, total: int | None) -> Iterator[Advance]:
        done, sent_at = 0, monotonic()

        def advance() -> None:
            nonlocal done, sent_at
            done += 1
            if monotonic() - sent_at >= BETWEEN_UPDATES:
                send({"progress": description, "done": done, "total": total})
                sent_at = monotonic()

        yield advance

    return block


def _reply(job: str, **arguments: Any) -> Reply:
    jobs: dict[str, Callable[..., Reply]] = {"outline": outline, "view": view, "save": save}
    try:
        return jobs[job](**arguments)
    except ScalegaugeError as error:
        return {"problem": str(error)}
    except MemoryError:
        return {"problem": "This analysis needs more memory than is free. Use fewer rows or items."}
    except Exception as error:
        traceback.print_exc()
        return {"problem": f"scalegauge failed ({type(error).__name__}). The terminal that runs it has the details."}


def main() -> None:
    # The pipes are set aside, so that no library prints into them or waits on them.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    requests: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        for line in incoming:
            requests.put(line)
        os._exit(0)  # the server is gone, whatever is being worked on

    def send(reply: Reply) -> None:
        print(json.dumps(reply), file=outgoing, flush=True)

    Thread(target=listen, daemon=True).start()
    with shown_by(_display(send)):
        while True:
            send(_reply(**json.loads(requests.get())))


if __name__ == "__main__":
    main()
