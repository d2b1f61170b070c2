"""Times every preset, and checks CUDA against the CPU. It needs only torch and numpy:

PYTHONPATH=src python benchmarks/devices.py [PRESET ...]
"""

import sys
from dataclasses import replace

from common import generated, header, machine, row, solve, timed

from unprism.api.torch_defaults import torch_defaults
from unprism.devices import choose_device
from unprism.metrics import score
from unprism.solvers import PRESETS

# The networks draw different random numbers on each device, so results agree only this far.
TOLERANCE_DB = {"dip": 1.5, "paper": 1.5}

if __name__ == "__main__":
    print(machine())
    truth, measurement = generated(256, 28)
    card = choose_device("auto")
    devices, agree = ["cpu", str(card)] if card.type == "cuda" else ["cpu"], True
    header("preset", *(f"{device} {what}" for device in devices for what in ("PSNR", "seconds")))
    for name in sys.argv[1:] or PRESETS:
        settings, label = PRESETS[name], name
        if name == "paper":  # all 55,000 steps take a day or two on a CPU
            settings, label = (
                replace(settings, rounds=1, fit=replace(settings.fit, steps=10)),
                "paper, 10 steps",
            )
        results = []
        for device in devices:
            if device != "cpu":
                solve(measurement, replace(settings, rounds=1), device)  # loads the kernels
            with torch_defaults():  # cuDNN's convolutions would use TF32
                estimate, seconds = timed(solve, measurement, settings, device)
            results.append((score(estimate, truth).psnr, seconds))
        row(label, *(f"{value:.2f}" for result in results for value in result))
        agree &= abs(results[0][0] - results[-1][0]) <= TOLERANCE_DB.get(name, 0.3)
    verdict = "CUDA agrees with the CPU." if agree else "CUDA DISAGREES with the CPU."
    print("\n" + (verdict if len(devices) > 1 else "There is no CUDA device to check."))
    sys.exit(not agree)
