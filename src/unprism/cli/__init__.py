"""The `unprism` command. Heavy imports wait until a command runs."""

import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from unprism.cli import commands
from unprism.cli.options import EVERY_OPTION, LIST_HELP, takes_a_list
from unprism.errors import UnprismError

SUMMARY = "Recover spectral cubes from the pictures of a snapshot spectral camera (CASSI)."
FIRST_STEPS = """\
Start with: unprism reconstruct snapshot.tif --mask mask.tif -o cube.zarr

For a command's options: unprism COMMAND --help"""
USAGE_ERROR, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    app = _app()
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        print(f"unprism: {error}", file=sys.stderr)
        return USAGE_ERROR
    if not arguments:
        app.help_print([], console=app.error_console)
        return USAGE_ERROR
    # A scheduler's SIGTERM should leave a checkpoint, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: f"unprism: {message}\n"
    try:
        return command(*bound.args, **bound.kwargs) or 0
    except (UnprismError, OSError) as error:
        print(f"unprism: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("unprism: out of memory; crop or bin the input", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("unprism: interrupted; the same command resumes", file=sys.stderr)
        return INTERRUPTED


def _app() -> App:
    app = App(
        "unprism",
        help=SUMMARY,
        help_epilogue=FIRST_STEPS,
        version=_version,
        default_parameter=EVERY_OPTION,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        command = pkgutil.resolve_name(f"{commands.__name__}.{module.name}:{module.name}")
        app.command(command, help_epilogue=LIST_HELP if takes_a_list(command) else "")
    return app


def _version() -> str:
    from importlib.metadata import version

    return f"unprism {version('unprism')}"
