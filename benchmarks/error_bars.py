"""Prints the tables of docs/error_bars.md: how well a preset's error bars describe its errors."""

import time

import numpy as np
from bars_cases import CONDITIONS, Case, parser, region_errors, solved
from common import header, machine, row

from unprism.metrics import score_bars
from unprism.spectra import DEVIATIONS_IN_90_PERCENT, averaging_gain
from unprism.uncertainty.model import standard_deviation

REGIONS = ((4, 4), (16, 16), (48, 48), (1, 64), (64, 1))  # rows and columns


def figures(case: Case) -> list[float]:
    began = time.process_time()
    std = standard_deviation(case.evidence)
    seconds = case.solve_seconds + case.probe_seconds + time.process_time() - began
    scores = score_bars(case.error.numpy(), std.numpy(), np.zeros(std.shape))
    shares = [scores.coverage, scores.error_in_widest, scores.error_in_worst]
    for rows, cols in REGIONS:
        rows, cols = min(rows, std.shape[1]), min(cols, std.shape[2])
        errors, bars = region_errors(case.error, std, rows, cols)
        bars = DEVIATIONS_IN_90_PERCENT * averaging_gain(rows, cols) * bars
        shares.append((errors <= bars).mean())
    return [*shares, float(std.mean()) * case.scale, seconds / case.solve_seconds]


def print_row(name: str, values: list[float]) -> None:
    *shares, mean_std, slowdown = values
    row(name, *(f"{share:.0%}" for share in shares), f"{mean_std:.4f}", f"{slowdown:.2f}")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--preset", default="default")
    arguments.add_argument("--conditions", nargs="+", default=["clean", "30dB"], choices=CONDITIONS)
    options = arguments.parse_args()
    print(machine())
    header(
        options.preset,
        *("covered", "error in the widest tenth", "its ceiling"),
        *(f"{rows} x {cols} means covered" for rows, cols in REGIONS),
        *("mean x_std", "time over the solve's"),
    )
    for condition in options.conditions:
        table = []
        for scene in options.scenes:
            table.append(figures(solved(scene, options.preset, condition, options)))
            print_row(f"{scene.stem}, {condition}", table[-1])
        if len(table) > 1:
            print_row(f"mean, {condition}", np.mean(table, 0).tolist())
