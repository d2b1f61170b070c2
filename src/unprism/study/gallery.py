"""Copies each run's pictures to results/pictures under readable names, and spares other files."""

import json
from collections import Counter
from pathlib import Path

from unprism.io.atomic import staged
from unprism.io.digests import file_digest
from unprism.keys.hashing import KEY_DIGITS
from unprism.study import RESULTS, STORE
from unprism.study.rows import Row
from unprism.study.runs import slug

GALLERY = RESULTS / "pictures"
# The name and digest of each picture that unprism put there. DVC versions it with them.
MANIFEST = GALLERY / ".unprism.json"
LONGEST_NAME = 200  # file systems allow 255 bytes


def update_gallery(rows: list[Row]) -> None:
    wanted = _pictures_by_name(rows)
    digests = {name: file_digest(picture) for name, picture in wanted.items()}
    written = _written_before()
    present = {
        name: file_digest(GALLERY / name)
        for name in {*wanted, *written}
        if (GALLERY / name).is_file()
    }
    for name, digest in present.items():
        picture = GALLERY / name
        if digest == digests.get(name):
            continue
        if digest == written.get(name):
            picture.unlink()
        elif name in wanted:  # the user has drawn on it, or put another in its place
            picture.rename(picture.with_stem(f"{picture.stem}.yours-{digest[:KEY_DIGITS]}"))
    with staged(MANIFEST) as manifest:
        manifest.write_text(json.dumps(digests, indent=0))
        for name, picture in wanted.items():
            if present.get(name) != digests[name]:
                manifest.with_name(name).write_bytes(picture.read_bytes())


def _pictures_by_name(rows: list[Row]) -> dict[str, Path]:
    pictures: dict[str, Path] = {}
    uses: Counter[str] = Counter()  # in lower case, as some file systems ignore case
    for row in rows:
        stem = name = "_".join(map(slug, row["run"].split(" / ")))[:LONGEST_NAME]
        uses[stem.lower()] += 1
        if uses[stem.lower()] > 1:
            name = f"{stem}.{uses[stem.lower()]}"
        for picture in sorted((RESULTS / row["scores"]).glob("*.png")):
            pictures[f"{name}.{picture.name}"] = picture
    return pictures


def _written_before() -> dict[str, str]:
    try:
        listed = json.loads(MANIFEST.read_bytes())
        return {Path(name).name: digest for name, digest in listed.items()}
    except (OSError, ValueError, AttributeError):
        # Without the list, ours are the copies of stored pictures that are named as ours are.
        present = {
            file.name: file_digest(file) for file in GALLERY.glob("*.*.png") if file.is_file()
        }
        stored = {file_digest(file) for file in STORE.glob("scores/*/*.png")} if present else set()
        return {name: digest for name, digest in present.items() if digest in stored}
