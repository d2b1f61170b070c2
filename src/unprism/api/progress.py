"""A progress bar with the time left, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.progress import Progress, TaskID

from unprism.api.notebook import display

REFRESHES_A_SECOND = 4
# The bar of the work that this is a part of, and how many of its steps the part takes.
_whole: ContextVar[tuple["Bar", int] | None] = ContextVar("whole", default=None)


@dataclass
class Bar:
    progress: Progress
    task: TaskID

    def advance(self, steps: float = 1) -> None:
        self.progress.advance(self.task, steps)

    def say(self, message: str) -> None:
        self.progress.console.print(message, markup=False, highlight=False, soft_wrap=True)

    @contextmanager
    def part(self, work: str, steps: int = 1) -> Iterator[None]:
        """A bar that is opened inside moves this one, and draws nothing of its own."""
        (task,) = self.progress.tasks
        end, token = task.completed + steps, _whole.set((self, steps))
        self.progress.update(self.task, description=work)
        try:
            yield
        finally:
            _whole.reset(token)
        self.advance(end - task.completed)


@dataclass
class PartBar(Bar):
    whole: Bar
    share: float  # of one of the whole's steps

    def advance(self, steps: float = 1) -> None:
        self.whole.advance(self.share * steps)


@dataclass
class NotebookBar(Bar):
    """Redraws one output of the cell. Rich's own way needs ipywidgets, and a browser extension."""

    output: Any
    drawn_at: float = 0.0

    def advance(self, steps: float = 1) -> None:
        super().advance(steps)
        if time.monotonic() > self.drawn_at + 1 / REFRESHES_A_SECOND or self.progress.finished:
            self.output.update(self.progress.make_tasks_table(self.progress.tasks))
            self.drawn_at = time.monotonic()


@contextmanager
def progress_bar(total: int, shown: bool, quiet: bool, work: str = "solving") -> Iterator[Bar]:
    if outer := _whole.get():
        whole, steps = outer
        yield PartBar(whole.progress, whole.task, whole, steps / max(total, 1))
        return
    console = Console(stderr=True, quiet=quiet)
    live = shown and console.is_terminal and not console.is_jupyter
    with Progress(
        console=console, transient=True, refresh_per_second=REFRESHES_A_SECOND, disable=not live
    ) as progress:
        task = progress.add_task(work, total=total)
        if shown and console.is_jupyter:
            yield NotebookBar(progress, task, display(progress.make_tasks_table(progress.tasks)))
        else:
            yield Bar(progress, task)


def duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
