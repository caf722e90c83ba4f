"""The `scalegauge` command: flags to functions, and nothing else."""

import errno
import os
import signal
import sys
from collections.abc import Sequence

from scalegauge.errors import InputError, ScalegaugeError

INTERRUPTED = 130
PIPE_CLOSED = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if arguments is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # a stopped job clears its drafts away too
    try:
        # Imported here, so that Ctrl-C during start-up is as quiet as later.
        from scalegauge.cli.commands import dispatch

        dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except ScalegaugeError as error:
        return _failed(error)
    except MemoryError:
        return _failed(InputError("This analysis needs more memory than is free. Use fewer rows or items."))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        if error.errno == errno.EPIPE:
            return PIPE_CLOSED
        return _failed(InputError(f"Cannot write the output: {error.strerror}. Free some space, and run it again."))
    return 0


def _failed(error: ScalegaugeError) -> int:
    from scalegauge.report.cells import printable

    print("Error: " + "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
    return error.exit_status
