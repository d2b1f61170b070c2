from pathlib import Path
from typing import Literal


def compare(
    before: str,
    after: str,
    /,
    *,
    metric: Literal["psnr", "psnr_cube", "ssim", "sam", "held_out_error"] = "psnr",
    fail_below: float | None = None,
    html: Path | None = None,
) -> int:
    """Show what changed between two versions of a study, and how the scores moved.

    Args:
        before: The earlier version: a git revision, a DVC experiment, or a results folder.
        after: The later version, named in the same way.
        metric: The score to compare. Real captures have no truth, so they are always compared by
            their held-out error.
        fail_below: Exit with status 1 if a method's mean gain is below this, such as -0.1. It is
            in dB for PSNR, and in dB for the held-out error of captures too.
        html: Also write a report of both versions to this .html file.
    """
    from unprism.study.compare import Comparison
    from unprism.study.versions import open_version

    comparison = Comparison(open_version(before), open_version(after), metric)
    print(comparison.text())
    if html:
        comparison.write_page(html)
    faults = [] if fail_below is None else comparison.faults(fail_below)
    for fault in faults:
        print(f"FAILED: {fault}")
    return 1 if faults else 0
