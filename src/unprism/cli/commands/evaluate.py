import json
from typing import Annotated, Any

from cyclopts import Parameter

import unprism
from unprism.cli.options import options_of

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON, with each band's scores too.")]


@options_of(unprism.evaluate)
def evaluate(estimate: str, truth: str, /, *, as_json: AsJson = False, **options: Any) -> None:
    scores = unprism.evaluate(estimate, truth, **options)
    summary = (
        "PSNR {psnr:.2f} dB  SSIM {ssim:.4f}  SAM {sam:.2f} degrees  "
        "(whole-cube PSNR {psnr_cube:.2f} dB, peak {peak:g}, estimate scaled by {scale:g})"
    )
    if "coverage" in scores:
        summary += (
            "\nerror bars: the 90% intervals cover {coverage:.1%} of the true values; the widest "
            "tenth holds {error_in_widest:.0%} of the squared error (at best {error_in_worst:.0%})"
        )
    print(json.dumps(scores) if as_json else summary.format(**scores))
