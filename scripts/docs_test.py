"""Runs the manual's snippets word for word, on generated files.

python scripts/docs_test.py [PAGE ...]
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import tifffile
from scipy.io import savemat

import unprism
from unprism.scenes.builtin import PAINTERS, builtin_scene

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = "studies", "extending", "lab", "files", "viewing", "stores", "views", "error_bars"
SECONDS_A_PAGE = 600
AUTHOR = {
    f"GIT_{who}_{what}": "docs" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


def make_files() -> dict[str, str]:
    """What the pages take the reader to have, and the variables that name it."""
    snapshot = unprism.simulate("builtin:spheres", snr=35, crop=(0, 0, 128, 128))
    y, mask = snapshot["y"].values, snapshot["mask"].values
    tifffile.imwrite("snapshot.tif", (200 * y + 100).astype(np.uint16))
    tifffile.imwrite("dark.tif", np.full(y.shape, 100, np.uint16))
    tifffile.imwrite("mask.tif", (255 * mask).astype(np.uint8))
    np.savetxt("bands.csv", snapshot["wavelength"])
    savemat("mask.mat", {"mask": mask})
    Path("scenes").mkdir()
    for name in PAINTERS:
        savemat(f"scenes/{name}.mat", {"img": np.moveaxis(builtin_scene(name, 64).values, 0, -1)})
    make_frames(Path("frames"))
    shutil.copytree(DOCS / "examples", "docs/examples")
    places = {"SCENES": "scenes", "MASK": "mask.mat", "SHELF": "shelf"}
    return {name: str(Path(place).resolve()) for name, place in places.items()}


def make_frames(folder: Path) -> None:
    lab = runpy.run_path(str(DOCS.parent / "tests/lab_camera.py"))["LabCamera"]()
    pictures = {f"{wavelength}nm": lab.frame(wavelength) for wavelength in (450, 540, 650)}
    pictures["dark"] = lab.dark()[..., 0]
    pictures["white"] = lab.snapshot(lambda _: 1.0)
    pictures["raw"] = lab.snapshot(lambda wavelength: wavelength / 1000)
    folder.mkdir()
    for name, picture in pictures.items():
        tifffile.imwrite(folder / f"{name}.tif", picture)


def script(page: str) -> str:
    """One shell script, since a snippet may rest on those before it."""
    lines = []
    for language, code in BLOCK.findall(page):
        if language == "python":
            code = f"python - <<'END'\n{code}END"
        if language == "yaml":
            code += "datasets: {d: {scenes: 'builtin:spheres', size: 32}}"
            code = f"unprism init .\ncat > config/config.yaml <<'END'\n{code}\nEND\nsnakemake"
        lines.append(code)
    for option in re.findall(r"`(--\w+ \S*docs/examples/\S+)`", page):
        optics = option if option.startswith("--optics") else ""
        lines.append(f"unprism simulate builtin:spheres --bin 4 {optics} -o y.zarr")
        lines.append(f"unprism reconstruct y.zarr {option} -o x.zarr")
    # `set -e` overlooks a failure before `&&`.
    return "\n".join(lines).replace(" && ", "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or PAGES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            text = script((DOCS / f"{name}.md").read_text(encoding="utf-8"))
            ended = subprocess.run(
                ["bash", "-exc", text],
                env=os.environ | AUTHOR | make_files(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=SECONDS_A_PAGE,
            )
        if ended.returncode:
            sys.exit(f"{ended.stdout}\nA snippet of docs/{name}.md failed.")
        print(f"Every snippet of docs/{name}.md ran.")
