import shlex
from typing import Any

import unprism
from unprism.cli.options import Output, options_of
from unprism.startup import preload


@options_of(unprism.train, but=("progress",))
def train(*cubes: str, output: Output, **options: Any) -> None:
    preload("unprism.api.training_recipe")
    record = unprism.train(*cubes, output=output, **options)
    scenes = ", ".join(scene["name"] for scene in record["scenes"]) or "generated scenes"
    camera = record["camera"]["name"] if record["camera"] else "generated cameras"
    print(f"{output}: {record['updates']} updates on {scenes}, through {camera}")
    print(f"use it with: unprism reconstruct --weights {shlex.quote(str(output))}")
