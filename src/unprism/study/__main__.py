"""Runs one job of a study without Snakemake, after any earlier job whose output is missing."""

import argparse
import signal
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

from unprism.startup import lasting_imports

with lasting_imports():
    from unprism.errors import UnprismError, require
    from unprism.io.atomic import exclusive, remove
    from unprism.study import CONFIG, RESULTS, STUDY_LOCK
    from unprism.study.config import load_config
    from unprism.study.jobs import RULES, Job, describe_error, jobs_of, show_warning
    from unprism.study.plan import plan
    from unprism.study.rows import LABELS
    from unprism.study.sources import Digests


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m unprism.study", description=__doc__)
    parser.add_argument("rule", choices=RULES)
    parser.add_argument("--config", type=Path, default=CONFIG, help="default: %(default)s")
    for label in LABELS:
        parser.add_argument(f"--{label}", help="needed where the config has several")
    # From the workflow, which holds the study's lock, writes the log, and awaits this output.
    parser.add_argument("--planned-name", help=argparse.SUPPRESS)
    return parser


def run_job(options: argparse.Namespace) -> None:
    file, digests = load_config(options.config), Digests()
    runs = plan(file, digests, only={label: getattr(options, label) for label in LABELS})
    jobs = {job.name: job for run in runs for job in jobs_of(run) if job.rule == options.rule}
    require(jobs, f"the rule {options.rule} has no job for that run")
    varied = [f"--{label}" for label in LABELS if len({run.labels[label] for run in runs}) > 1]
    require(len(jobs) == 1, f"{len(jobs)} jobs match; choose one with {', '.join(varied)}")
    (job,) = jobs.values()

    if options.planned_name:
        require(
            job.name == options.planned_name,
            "an input file or the code changed while the study ran; run again",
        )
        job.perform(digests, file.config.device)
        return
    lock = exclusive(STUDY_LOCK, RESULTS)
    for step in _with_missing_inputs(job):
        with step.logged(options.config):
            step.perform(digests, file.config.device)
        print(f"{step.rule}: wrote {step.output}", file=sys.stderr)
        if step.rule == "solve":
            remove(step.run.start)  # as Snakemake does
    lock.release()


def _with_missing_inputs(job: Job) -> list[Job]:
    chain = [job]
    for earlier in reversed(jobs_of(job.run)):
        if any(earlier.output in later.needs for later in chain) and not earlier.output.exists():
            chain.insert(0, earlier)
    return chain


def main() -> int:
    options = _parser().parse_args()
    warnings.showwarning = show_warning
    # A scheduler's SIGTERM should leave a checkpoint, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The workflow takes standard output as the cause of a failure, so plug-ins print elsewhere.
    causes = sys.stdout if options.planned_name else sys.stderr
    try:
        with redirect_stdout(sys.stderr):
            run_job(options)
    except KeyboardInterrupt:
        print("it was interrupted; the same command resumes", file=causes)
        return 130
    except UnprismError as error:
        print(error, file=causes)
        return 1
    except Exception as error:
        print(describe_error(error), file=causes, flush=True)
        raise
    return 0


if __name__ == "__main__":
    sys.exit(main())
