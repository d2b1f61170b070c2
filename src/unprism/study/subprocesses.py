"""Runs a job in a process of its own, so that its memory and its end are its own."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TextIO

from unprism.errors import SolveError
from unprism.study.jobs import Job

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def solve_in_subprocess(job: Job, config: Path, threads: int, log: TextIO) -> None:
    """What the solve says goes both to its log and to the terminal."""
    with tempfile.TemporaryFile() as cause:
        with subprocess.Popen(
            [sys.executable, *job.arguments(config), f"--planned-name={job.name}"],
            stdin=subprocess.DEVNULL,
            stdout=cause,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)),
        ) as process:
            for line in process.stderr or ():
                log.write(line)
                sys.stderr.write(line)
        cause.seek(0)
        message = cause.read().decode(errors="replace").strip()
    work = "training" if job.rule == "train" else "solve"
    if process.returncode == -signal.SIGKILL:
        raise SolveError(
            f"the {work} was killed; if memory ran out, use fewer --cores or bin the scene"
        )
    if process.returncode:
        raise SolveError(message or f"the {work} ended with status {process.returncode}")
    log.write(message and f"{message}\n")
