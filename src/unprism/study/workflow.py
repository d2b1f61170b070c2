"""What the Snakefile calls: it maps a rule's wildcard to a planned run, and logs failures."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unprism.startup import lasting_imports

with lasting_imports():
    import torch
    from snakemake.exceptions import WorkflowError

    from unprism.errors import SolveError, UnprismError
    from unprism.io.atomic import exclusive
    from unprism.parameters import describe
    from unprism.study import CONFIG, RESULTS, WORK, steps
    from unprism.study.config import load_config
    from unprism.study.plan import plan
    from unprism.study.sources import Digests


LOGS = WORK / "logs"


class Workflow:
    def __init__(self, config_files: Sequence[Path] | None, changes: Mapping[str, Any]) -> None:
        """`--configfile` replaces the config, where Snakemake would merge the two."""
        path, self.digests = Path(config_files[-1]) if config_files else CONFIG, Digests()
        with _plainly():
            self.config = load_config(path, changes)
            self.runs = plan(self.config, self.digests)
        self.shots = {run.shot.name: run.shot for run in self.runs}
        self.solves = {run.name: run for run in self.runs if run.settings}
        self.scorings = {run.score_name: run for run in self.runs}
        self.gpus_a_solve = int(self.config.options.device != "cpu" and torch.cuda.is_available())
        self.summarized = False
        torch.set_num_threads(1)  # the light steps run side by side, and each counts as one core

    def claim(self) -> None:
        with _plainly():
            self.lock = exclusive(WORK / "study.lock", RESULTS)
        for log in LOGS.glob("*.log"):
            log.unlink()

    def threads(self, cores: int) -> int:
        """Many solves finish sooner side by side than one after another on all cores."""
        wanted = self.config.options.threads
        side_by_side = torch.cuda.device_count() if self.gpus_a_solve else len(self.solves)
        return max(1, cores // max(side_by_side, 1)) if wanted == "auto" else wanted

    def snapshot_of(self, wildcards: Any) -> str:
        return str(self.solves[wildcards.name].shot.path)

    def cube_of(self, wildcards: Any) -> list[str]:
        run = self.scorings[wildcards.name]
        return [str(run.cube)] if run.settings else []

    def targets(self, wildcards: Any) -> list[str]:
        paths = [run.scores for run in self.scorings.values()] + [
            run.cube for run in self.solves.values()
        ]
        return list(map(str, paths))

    def measure(self, name: str, output: str) -> None:
        with _logged(name):
            steps.measure(self.shots[name], Path(output), self.digests)

    def start(self, name: str, output: str) -> None:
        with _logged(f"{name}.start"):
            steps.start(self.solves[name], Path(output))

    def solve(self, name: str, start: str, output: str, threads: int) -> None:
        run = self.solves[name]
        job = {
            "name": name,
            "preset": run.method.preset,
            "parameters": describe(run.settings),
            "device": self.config.options.device,
            "scheduled": "SLURM_JOB_ID" in os.environ and torch.cuda.device_count() == 1,
            "snapshot": str(run.shot.path),
            "start": str(start),
            "output": str(output),
        }
        limits = dict.fromkeys(
            ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)
        )
        with _logged(name):
            ended = subprocess.run(
                [sys.executable, "-m", "unprism.study.solve_job"],
                input=json.dumps(job),
                stdout=subprocess.PIPE,
                encoding="utf-8",
                env=os.environ | limits,
            )
            if ended.returncode == -9:
                raise SolveError(
                    "the solve was killed; if memory ran out, use fewer --cores or bin the scene"
                )
            if ended.returncode:
                raise SolveError(
                    ended.stdout.strip() or f"the solve ended with status {ended.returncode}"
                )

    def evaluate(self, name: str, output: str) -> None:
        with _logged(name):
            steps.evaluate(
                self.scorings[name], Path(output), self.digests, self.config.options.convention
            )

    def summarize(self) -> None:
        from unprism.study.summary import summarize

        self.summarized = True
        with _logged("summary"):
            summarize(self.runs, self.config, LOGS)

    def summarize_if_skipped(self, planned_rules: Iterable[str]) -> None:
        """With `--forcerun`, Snakemake may stop at the forced steps, and leave the tables stale."""
        if "summary" in planned_rules and not self.summarized:
            self.summarize()

    def summarize_failure(self) -> None:
        """After a failed job Snakemake skips the summary, which must still name what is missing."""
        if hasattr(self, "lock") and not self.summarized:
            try:
                self.summarize()
            except WorkflowError as error:  # raised from here, it would come with a traceback
                print(error, file=sys.stderr)


@contextmanager
def _plainly() -> Iterator[None]:
    """Snakemake prints its own kind of error without a traceback."""
    try:
        yield
    except UnprismError as error:
        raise WorkflowError(str(error)) from None


@contextmanager
def _logged(name: str) -> Iterator[None]:
    with _plainly():
        try:
            yield
        except Exception as error:
            LOGS.mkdir(parents=True, exist_ok=True)
            (LOGS / f"{name}.log").write_text(str(error) or repr(error), encoding="utf-8")
            raise
