"""The named settings. One set serves all scenes; docs/solver.md says what each is for."""

from dataclasses import replace
from typing import Any

from unprism.calibration import SelfCalibration
from unprism.priors.basis import Subspace
from unprism.priors.networks.paper_unet import PaperUnet
from unprism.priors.networks.small_unet import SmallUnet
from unprism.priors.regularizers.learnt_tiles import LearntTiles
from unprism.priors.regularizers.motion import Motion
from unprism.priors.regularizers.tiles import Tiles
from unprism.priors.regularizers.tv import Tv
from unprism.solvers.methods import Gap, InnerAdmm, NestedAdmm, NetworkAlone, Settings
from unprism.solvers.network import NetworkFit

_INNER_LOOP: dict[str, Any] = {"stages": 3, "eta": 0.002, "relaxation": 1.9, "nonnegative": True}
_FAST = InnerAdmm(
    **_INNER_LOOP,
    rounds=7,
    steps=18,
    prior=LearntTiles(),
    draft=0.43,
    strength=(0.15, 0.024),
    subspace=Subspace(rank=20, decay=0.85),
    average=0.3,
)
_LIVE = replace(
    _FAST,
    rounds=2,
    draft=0.0,
    momentum=0.25,
    steps=16,
    stages=4,
    prior=Tiles(sizes=(16, 8), grids=1),  # the trained network would not repay its time
    strength=(0.24, 0.035),
    subspace=Subspace(rank=12),
    calibration=SelfCalibration(bench=False, noise_gain=0.9),
)
# A stronger tie to the network costs quality: see the ablation in docs/benchmarks.md.
_DEFAULT = NestedAdmm(
    **_INNER_LOOP,
    rounds=8,
    steps=18,
    prior=LearntTiles(grids=2),
    draft=0.55,
    strength=(0.15, 0.025),
    subspace=Subspace(rank=24, decay=0.85),
    average=0.125,
    network=SmallUnet(),
    fit=NetworkFit(
        steps=2,
        mu=(1e-6, 2e-5),
        rho=1e-8,
        learning_rate=(2e-3, 5e-4),
        input="estimate",
        input_noise=0.4,
        crop=48,
        batch=2,
    ),
)
# More tilings a step gain more than more steps do, which can settle on a misplaced glint.
_BEST = replace(
    _DEFAULT,
    rounds=12,
    steps=15,
    prior=LearntTiles(grids=6, colours=5),
    draft=0.35,
    subspace=Subspace(rank=28, decay=0.85),
    average=0.25,
    fit=replace(_DEFAULT.fit, steps=6),
)
_UNWEIGHTED = SelfCalibration(estimate_dark=False, estimate_noise=False, noise_gain=0)

PRESETS: dict[str, Settings] = {
    "live": _LIVE,
    "fast": _FAST,
    "default": _DEFAULT,
    "best": _BEST,
    "untrained": replace(
        _BEST,
        rounds=16,
        prior=Tiles(grids=4, colours=5),
        strength=(0.12, 0.027),
        subspace=Subspace(rank=28, decay=0.95),
    ),
    "paper": NestedAdmm(
        rounds=60,
        steps=1,
        strength=(0.1, 0.1 * 0.99**59),
        eta=0.0,
        network=PaperUnet(),
        fit=NetworkFit(
            steps=(500,) * 10 + (700,) * 20 + (1200,),
            mu=(0.01, 0.01 * 0.998**59),
            rho=0.001,
            restart=True,
            keep_every=25,
        ),
        calibration=replace(
            _UNWEIGHTED, align=False, bench=False, holdout=0, find_hot_pixels=False
        ),
        start="adjoint",
        result="network",
        recorded_peak=True,
    ),
    "gap-tv": Gap(rounds=10, steps=10, prior=Tv(), eta=1e-6, calibration=_UNWEIGHTED),
    "admm-tv": InnerAdmm(rounds=10, steps=10, prior=Tv(warm=True), strength=(0.3, 0.05)),
    "dip": NetworkAlone(
        rounds=12,
        network=SmallUnet(depth=3, residual=False),
        fit=NetworkFit(steps=50, mu=0.0, learning_rate=(1e-2, 2e-3)),
        calibration=_UNWEIGHTED,
    ),
}


def _for_video(preset: str, prior: Motion, **changes: Any) -> Settings:
    """Frames are alike along the motion, not at a fixed pixel as bands are."""
    changes |= {"prior": prior, "subspace": None, "relaxation": 1.3, "stages": 1, "average": 0.25}
    return replace(PRESETS[preset], **changes)


_ONE_GRID = Motion(grids=1, references=1)
_VIDEO_DEFAULT = _for_video("default", Motion(), rounds=16, steps=14, strength=(0.09, 0.027))
VIDEO_PRESETS: dict[str, Settings] = PRESETS | {
    "live": _for_video("live", _ONE_GRID, rounds=4, steps=8),
    "fast": _for_video("fast", _ONE_GRID, rounds=12, steps=12, strength=(0.15, 0.025)),
    "default": _VIDEO_DEFAULT,
    "best": _for_video(
        "best", Motion(grids=4, references=3, reach=14), rounds=18, steps=14, strength=(0.09, 0.027)
    ),
    "untrained": _VIDEO_DEFAULT,
}
