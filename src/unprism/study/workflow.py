"""What the rules call: it finds the planned job for a rule's wildcard, and runs it with a log."""

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from unprism.startup import lasting_imports

with lasting_imports():
    import torch
    from filelock import FileLock
    from snakemake.exceptions import WorkflowError

    from unprism.devices import choose_device
    from unprism.errors import UnprismError
    from unprism.io.atomic import exclusive, write_text
    from unprism.io.text import format_yaml
    from unprism.keys import key
    from unprism.study import CONFIG, LOGS, RESULTS, STUDY_LOCK, WORK
    from unprism.study.config import load_config
    from unprism.study.jobs import Job, jobs_of, show_warning
    from unprism.study.plan import plan
    from unprism.study.sources import Digests
    from unprism.study.subprocesses import solve_in_subprocess

InputFunction = Callable[[Any], list[str]]
# Snakemake takes {this} in a path for a wildcard and <this> for a variable, and has no escape.
PLACEHOLDER = re.compile(r"\{.*\}|<.*>", re.DOTALL)


class Study:
    def __init__(self, config_files: Sequence[Path] | None, changes: Mapping[str, Any]) -> None:
        """Takes `--configfile`, which replaces the config, and the `changes` of `--config`."""
        warnings.showwarning = show_warning
        self.digests = Digests()
        with _without_traceback():
            file = load_config(Path(config_files[-1]) if config_files else CONFIG, changes)
            self.runs = plan(file, self.digests)
        self.config = file.config
        # Jobs read this copy, so the config can be edited while they wait.
        self.config_text = format_yaml(file.data)
        self.config_copy = WORK / "configs" / f"{key(self.config_text)}.yaml"
        self.jobs: dict[tuple[str, str], Job] = {}
        for run in self.runs:
            for job in jobs_of(run):
                self.jobs.setdefault((job.rule, job.name), job)
        self.solve_count = sum(rule == "solve" for rule, _ in self.jobs)
        on_gpu = self.config.device != "cpu" and choose_device("auto").type == "cuda"
        self.gpus_per_solve = int(on_gpu)
        self.lock: FileLock | None = None
        self.summarized = False
        torch.set_num_threads(1)  # the light steps run side by side, and each counts as one core

    def claim(self) -> None:
        with _without_traceback():
            self.lock = exclusive(STUDY_LOCK, RESULTS)
            self._save_config()

    def _save_config(self) -> None:
        """A cluster's job reads the config anew, and needs its own copy if that was edited."""
        if not self.config_copy.exists():
            lock = exclusive(WORK / "configs.lock", self.config_copy, wait=True)
            write_text(self.config_copy, self.config_text)
            lock.release()

    def threads(self, cores: int) -> int:
        """Many solves finish sooner side by side than one after another on all cores."""
        if self.config.threads != "auto":
            return self.config.threads
        side_by_side = torch.cuda.device_count() if self.gpus_per_solve else self.solve_count
        return max(1, cores // max(side_by_side, 1))

    def sources(self, rule: str) -> InputFunction | list[str]:
        """The user's files that a rule reads, but no missing one, which would stop every job."""
        files = {
            job.name: [
                source.path
                for source in job.sources
                if not (source.builtin or source.problem or PLACEHOLDER.search(source.path))
            ]
            for job in self.jobs.values()
            if job.rule == rule
        }
        # Snakemake is slow to call a function for each job.
        return (lambda wildcards: files[wildcards.name]) if any(files.values()) else []

    def snapshot(self, wildcards: Any) -> str:
        return str(self.jobs["solve", wildcards.name].run.snapshot.path)

    def trained_weights(self, wildcards: Any) -> list[str]:
        training = self.jobs["solve", wildcards.name].run.training
        return [str(training.weights)] if training else []

    def start(self, wildcards: Any) -> list[str]:
        """A researcher's own method has none."""
        run = self.jobs["solve", wildcards.name].run
        return [str(run.start)] if run.solve else []

    def cube_and_capture(self, wildcards: Any) -> list[str]:
        """The cube, unless another program made it, and its snapshot, unless that is simulated."""
        return [str(path) for path in self.jobs["evaluate", wildcards.name].needs]

    def results(self, wildcards: Any) -> list[str]:
        rules = ("train", "solve", "evaluate")
        return [str(job.output) for job in self.jobs.values() if job.rule in rules]

    def run(self, rule: str, name: str, threads: int = 1) -> None:
        """Light steps share this process, since a new one would take seconds to import torch."""
        job = self.jobs[rule, name]
        with _without_traceback(), job.logged(self.config_copy) as log:
            if rule in ("train", "solve"):
                self._save_config()
                solve_in_subprocess(job, self.config_copy, threads, log)
            else:
                job.perform(self.digests, self.config.device)

    def summarize(self) -> None:
        from unprism.study.summary import summarize

        self.summarized = True
        with _without_traceback():
            tables, failures = summarize(self.runs, self.config, self.config_copy)
            write_text(LOGS / "summary.log", f"{tables}\n{failures}")
        print(f"\n{tables}", flush=True)
        if failures:
            raise WorkflowError(failures)

    def summarize_if_skipped(self, planned_rules: Iterable[str]) -> None:
        """With `--forcerun`, Snakemake may stop at the forced steps, and leave the tables stale."""
        if "summary" in planned_rules and not self.summarized:
            self.summarize()

    def summarize_failure(self) -> None:
        """After a failed job Snakemake skips the summary, which must still name what is missing."""
        if self.lock and not self.summarized:
            try:
                self.summarize()
            except WorkflowError as error:  # raised from here, it would come with a traceback
                print(error, file=sys.stderr)


def Workflow(*_: object) -> NoReturn:
    """What the Snakefile of unprism 0.2.0 calls."""
    raise WorkflowError(
        "This study has its own copy of the rules of unprism 0.2.0. They now come with unprism.\n"
        "Delete the folder workflow/, and replace all of Snakefile with these lines, followed by "
        "any rules of your own:\n\n"
        "from unprism.study.template import RULES\n"
        "workflow.include(RULES, overwrite_default_target=True)\n\n"
        "In config/config.yaml, remove any `optics` key that stored snapshots should decide.\n"
        "The next run solves anew, and `unprism compare HEAD results` shows what changed."
    )


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Snakemake prints its own kind of error without a traceback."""
    try:
        yield
    except UnprismError as error:
        raise WorkflowError(str(error)) from None
