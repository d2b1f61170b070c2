"""The `unprism` command. Heavy imports wait until a command runs."""

import signal
import sys
import warnings
from collections.abc import Callable, Sequence

from unprism.cli.arguments import parser
from unprism.errors import UnprismError


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    from unprism.cli import commands

    command: Callable[..., int | None] = getattr(commands, options.pop("command"))
    # A scheduler's SIGTERM should leave a checkpoint, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: f"unprism: {message}\n"
    try:
        return command(**options) or 0
    except (UnprismError, OSError) as error:
        print(f"unprism: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("unprism: out of memory; crop or bin the input", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("unprism: interrupted; the same command resumes", file=sys.stderr)
        return 130
