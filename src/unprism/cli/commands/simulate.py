from typing import Any

import unprism
from unprism.cli.options import Output, options_of
from unprism.startup import preload


@options_of(unprism.simulate)
def simulate(scene: str, /, *, output: Output, **options: Any) -> None:
    preload("unprism.api.simulate")
    snapshot = unprism.simulate(scene, output=output, **options)
    size = " x ".join(map(str, snapshot["y"].shape))
    print(f"{output}: {size}, {len(snapshot['offset'])} bands")
