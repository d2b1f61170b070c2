"""Studies: a config, the runs that it names, their summary, and the comparison of two versions."""

from pathlib import Path

# Relative to the study's folder. The rules and dvc.yaml name the same places.
CONFIG = Path("config/config.yaml")
RESULTS = Path("results")
STORE = RESULTS / "store"
WORK = Path(".unprism")
CHECKPOINTS = WORK / "checkpoints"
LOGS = WORK / "logs"
STUDY_LOCK = WORK / "study.lock"
