"""A progress bar with the time left, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import Progress, TaskID


@dataclass
class Bar:
    progress: Progress
    task: TaskID

    def advance(self, steps: int = 1) -> None:
        self.progress.advance(self.task, steps)

    def say(self, message: str) -> None:
        self.progress.console.print(message, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(total: int, shown: bool, quiet: bool) -> Iterator[Bar]:
    console = Console(stderr=True, quiet=quiet)
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    with Progress(
        console=console, transient=True, refresh_per_second=4, disable=hidden
    ) as progress:
        yield Bar(progress, progress.add_task("solving", total=total))


def duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
