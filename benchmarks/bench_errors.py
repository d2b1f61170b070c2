"""What each error of a bench costs, without and with the search for it.

python benchmarks/bench_errors.py DATA [--preset fast] [--each 2] [CASE ...]

DATA holds suite/ and masks/. Each case is solved `--each` times, at its plain size and at twice
that with the other sign in turn, and with another scene, mask and direction each time.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from common import header, machine, row
from flaws import Flaws
from trials import TURNS, Outcome, Trial, scene_names

SOFT = Flaws(continuous=True, blur=0.6)


def cases(size: int) -> dict[str, tuple[Flaws, Flaws]]:
    """Each bench, and the one that its loss is taken against. `size` is 1 or -2."""
    ideal, times = Flaws(), abs(size)
    small_errors = {"step": 2 - 0.02 * size, "bow": 0.3 * size, "tilt": 0.3 * size}
    return {
        "ideal": (ideal, ideal),
        "step": (Flaws(step=2 - 0.03 * size), ideal),
        "bow": (Flaws(bow=0.6 * size), ideal),
        "tilt": (Flaws(tilt=0.5 * size), ideal),
        "cut": (Flaws(spare=(0, -2) if size > 0 else (-4, 0)), ideal),
        "spare": (Flaws(spare=(4 * times, 4 * times)), ideal),
        "moved": (Flaws(moved=(0.4 * size, -0.7 * size)), ideal),
        "level": (Flaws(level=0.06 * times), ideal),
        "continuous": (Flaws(continuous=True), ideal),
        "blur": (Flaws(blur=0.8), ideal),
        "soft": (SOFT, ideal),
        "all": (replace(SOFT, **small_errors, level=0.04 * times, hot=2e-4), SOFT),
    }


@cache
def solved(trial: Trial) -> Outcome:
    return trial.run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(cases(1)))
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--each", type=int, default=8)
    parser.add_argument("--size", type=int, nargs=2, default=(96, 256), metavar=("ROWS", "COLS"))
    options = parser.parse_args()
    scenes, directions = scene_names(options.data), list(TURNS)
    setups = [
        Trial(
            options.data,
            scenes[(8 + 3 * index) % len(scenes)],
            mask=("grey", "binary", "binary", "grey")[index % 4],
            size=tuple(options.size),
            direction=directions[(index + index // 4) % 4],
            preset=options.preset,
        )
        for index in range(options.each)
    ]
    print(machine())
    for index, setup in enumerate(setups):
        print(f"{index + 1}: {setup.scene}, {setup.mask} mask, {setup.direction}")
    print("Loss in dB, against the ideal bench without the search; `all` against `soft` with it.")

    header("case", "search off", "search on", "mean, off", "mean, on", "time, on over off")
    for case in options.cases:
        losses, seconds = np.zeros((2, len(setups))), np.zeros(2)
        for index, setup in enumerate(setups):
            flaws, basis = cases(-2 if index % 2 else 1)[case]
            reference = replace(setup, flaws=basis, off=() if basis == SOFT else ("bench",))
            # Without the check, which refuses the worst of these if it may not correct them.
            off = ("bench",) if case == "ideal" else ("bench", "check")
            for search, switches in enumerate((off, ())):
                outcome = solved(replace(setup, flaws=flaws, off=switches))
                losses[search, index] = solved(reference).psnr - outcome.psnr
                seconds[search] += outcome.cpu_seconds
        listed = (" / ".join(f"{loss:.1f}" for loss in part) for part in losses)
        means = (f"{part.mean():.2f}" for part in losses)
        row(case, *listed, *means, f"{seconds[1] / seconds[0]:.2f}")


if __name__ == "__main__":
    main()
