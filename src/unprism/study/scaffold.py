"""`unprism init`: a ready study from the installed package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from unprism.errors import UnprismError, require

PARTS = (
    "Snakefile",
    "dvc.yaml",
    "config/**/*.yaml",
    "profiles/*/config.yaml",
    "workflow/rules/*.smk",
)
IGNORED = ["/.snakemake/", "/.unprism/", "__pycache__/"]
# DVC ignores its outputs itself, but only once it has run; a bare `snakemake` may come first.
IGNORED += [f"/results/{name}" for name in ("store", "pictures", "report.html", "scores.zarr")]


def template() -> Path:
    """A wheel carries the repository's own workflow; a checkout is read directly."""
    packaged = Path(__file__).parent / "template"
    return packaged if packaged.exists() else Path(__file__).parents[3]


def create_study(folder: Path) -> None:
    source = template()
    files = [file.relative_to(source) for part in PARTS for file in source.glob(part)]
    require(shutil.which("git"), "git is needed for a study, and is not on the PATH")
    require(folder.is_dir() or not folder.exists(), f"{folder}: it is a file, not a folder")
    clashes = [
        str(file)
        for file in files
        if os.path.lexists(folder / file) and not _same(source / file, folder / file)
    ]
    if (folder / "results").exists() and not (folder / "Snakefile").exists():
        clashes.append("results")  # the workflow would write into it
    require(
        not clashes, f"{folder}: nothing was changed, because it already has {', '.join(clashes)}"
    )
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / file, folder / file)
    with (folder / ".gitignore").open("a+", encoding="utf-8") as ignore:
        ignore.seek(0)
        present = ignore.read()
        missing = [line for line in IGNORED if line not in present.splitlines()]
        ignore.write("\n" * bool(missing and present) + "".join(f"{line}\n" for line in missing))
    if not (folder / ".git").exists():
        _run(folder, "git", "init")
    dvc = sys.executable, "-m", "dvc"
    if not (folder / ".dvc").exists():
        _run(folder, *dvc, "init")
    _run(folder, *dvc, "config", "core.analytics", "false")
    _run(folder, *dvc, "config", "core.check_update", "false")


def _same(ours: Path, theirs: Path) -> bool:
    return theirs.is_file() and ours.read_bytes() == theirs.read_bytes()


def _run(folder: Path, *command: str) -> None:
    quiet = os.environ | {"DVC_NO_ANALYTICS": "1"}
    ended = subprocess.run(command, cwd=folder, env=quiet, capture_output=True, text=True)
    if ended.returncode:
        raise UnprismError(f"{folder}: `{' '.join(command)}` failed: {ended.stderr.strip()}")
