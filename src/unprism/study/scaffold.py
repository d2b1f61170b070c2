"""`unprism init`: a ready study from the installed package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from unprism.errors import UnprismError, require
from unprism.study.template import TEMPLATE

# The rules are not among them: the Snakefile includes those of the installed unprism.
COPIED = ("Snakefile", "dvc.yaml", "config/**/*.yaml", "profiles/*/config.yaml")
IGNORED = ["/.snakemake/", "/.unprism/", "__pycache__/"]
# DVC ignores its outputs itself, but only once it has run; a bare `snakemake` may come first.
IGNORED += [f"/results/{name}" for name in ("store", "pictures", "report.html", "scores.zarr")]


def create_study(folder: Path) -> None:
    files = [file.relative_to(TEMPLATE) for pattern in COPIED for file in TEMPLATE.glob(pattern)]
    require(shutil.which("git"), "git is needed for a study, and is not on the PATH")
    require(folder.is_dir() or not folder.exists(), f"{folder}: it is a file, not a folder")
    clashes = [
        str(file)
        for file in files
        if os.path.lexists(folder / file) and not _same(TEMPLATE / file, folder / file)
    ]
    if (folder / "results").exists() and not (folder / "Snakefile").exists():
        clashes.append("results")  # the workflow would write into it
    require(
        not clashes, f"{folder}: nothing was changed, because it already has {', '.join(clashes)}"
    )
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / file, folder / file)
    _extend_gitignore(folder / ".gitignore")
    if not (folder / ".git").exists():
        _run(folder, "git", "init")
    dvc = sys.executable, "-m", "dvc"
    if not (folder / ".dvc").exists():
        _run(folder, *dvc, "init")
    _run(folder, *dvc, "config", "core.analytics", "false")
    _run(folder, *dvc, "config", "core.check_update", "false")


def _extend_gitignore(path: Path) -> None:
    with path.open("a+", encoding="utf-8") as file:
        file.seek(0)
        present = file.read()
        missing = [line for line in IGNORED if line not in present.splitlines()]
        if missing and present:
            file.write("\n")
        file.writelines(f"{line}\n" for line in missing)


def _same(ours: Path, theirs: Path) -> bool:
    return theirs.is_file() and ours.read_bytes() == theirs.read_bytes()


def _run(folder: Path, *command: str) -> None:
    quiet = os.environ | {"DVC_NO_ANALYTICS": "1"}
    ended = subprocess.run(command, cwd=folder, env=quiet, capture_output=True, text=True)
    if ended.returncode:
        raise UnprismError(f"{folder}: `{' '.join(command)}` failed: {ended.stderr.strip()}")
