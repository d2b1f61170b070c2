"""One rule applied to one run: its files, its log, and the command that repeats it."""

import shlex
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from unprism.errors import UnprismError
from unprism.study import LOGS
from unprism.study.runs import Run
from unprism.study.sources import Digests, Source
from unprism.study.steps import own_method, snapshots, solving, training

RULES = ("simulate", "import_snapshot", "train", "init_dip", "solve", "evaluate")
ERROR = "\nerror: "  # starts the last entry of a failed job's log
# Jobs run side by side in threads, and each thread sees its own job's log.
_current_log: ContextVar[TextIO] = ContextVar("log")


@dataclass(frozen=True)
class Job:
    """`sources` are the user's files that it reads, and `needs` the outputs of other jobs."""

    rule: str
    run: Run
    name: str
    sources: list[Source]
    needs: list[Path]
    output: Path

    @property
    def log(self) -> Path:
        return LOGS / self.rule / f"{self.name}.log"

    def arguments(self, config: Path) -> list[str]:
        """Python's arguments. They name the run by its labels, which an edit does not change."""
        labels = [f"--{label}={value}" for label, value in self.run.labels.items()]
        return ["-m", "unprism.study", self.rule, f"--config={config}", *labels]

    def command(self, config: Path) -> str:
        return shlex.join(["python", *self.arguments(config)])

    def perform(self, digests: Digests, device: str) -> None:
        if self.rule == "init_dip":
            solving.write_start(self.run)
        elif self.rule == "train":
            assert self.run.training
            training.train(self.run.training, digests, device)
        elif self.rule == "solve" and self.run.own:
            own_method.solve(self.run, device)
        elif self.rule == "solve":
            solving.solve(self.run, device)
        elif self.rule == "evaluate":
            from unprism.study.steps import scoring  # spares each solve's process the import

            scoring.evaluate(self.run, digests)
        else:
            snapshots.make_snapshot(self.run.snapshot, digests)

    @contextmanager
    def logged(self, config: Path) -> Iterator[TextIO]:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("w", buffering=1, encoding="utf-8", errors="backslashreplace") as log:
            print(f"command: {self.command(config)}", file=log)
            print(f"started: {time.strftime('%Y-%m-%d %H:%M:%S %z')}", file=log)
            for path in [*(source.path for source in self.sources), *self.needs]:
                print(f"input: {path}", file=log)
            began, token = time.perf_counter(), _current_log.set(log)
            try:
                yield log
            except Exception as error:
                if not isinstance(error, UnprismError):
                    traceback.print_exc(file=log)
                print(ERROR + describe_error(error), file=log)
                raise
            finally:
                _current_log.reset(token)
            print(f"output: {self.output}", file=log)
            print(f"finished in {time.perf_counter() - began:.2f} s", file=log)

    def logged_error(self) -> str:
        """Why it failed when it last ran, or nothing."""
        text = self.log.read_text(encoding="utf-8", errors="replace") if self.log.exists() else ""
        _, failed, cause = text.rpartition(ERROR)
        return cause.strip() if failed else ""


def jobs_of(run: Run) -> list[Job]:
    """In the order in which they run."""
    snapshot = run.snapshot
    truth = [snapshot.source] if snapshot.simulated else []
    if run.external:
        return [Job("evaluate", run, run.score_name, [run.external.source, *truth], [], run.scores)]
    first = "simulate" if snapshot.simulated else "import_snapshot"
    # Without a truth, a cube is judged against its snapshot.
    judged = [run.cube] if truth else [run.cube, snapshot.path]
    return [
        Job(first, run, snapshot.name, snapshot.sources, [], snapshot.path),
        *_solving_jobs(run),
        Job("evaluate", run, run.score_name, truth, judged, run.scores),
    ]


def _solving_jobs(run: Run) -> list[Job]:
    needs, jobs = [run.snapshot.path], []
    if run.own:
        return [Job("solve", run, run.name, list(run.own.sources), needs, run.cube)]
    assert run.solve
    if trained := run.training:
        jobs.append(Job("train", run, trained.name, trained.sources, [], trained.weights))
        needs.append(trained.weights)
    method = list(run.solve.sources)
    return [
        *jobs,
        Job("init_dip", run, run.name, method, needs, run.start),
        Job("solve", run, run.name, method, [*needs, run.start], run.cube),
    ]


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """In place of `warnings.showwarning`, so that a job's warnings reach its log too."""
    print(f"warning: {message}", file=sys.stderr)
    if log := _current_log.get(None):
        print(f"warning: {message}", file=log)


def describe_error(error: BaseException) -> str:
    """Others' errors, such as a plug-in's, need their type to be understood."""
    return str(error) if isinstance(error, UnprismError) else f"{type(error).__name__}: {error}"
