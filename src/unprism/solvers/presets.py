"""The named settings. One set serves all scenes."""

from dataclasses import replace

from unprism.priors.basis import Subspace
from unprism.priors.networks.paper_unet import PaperUnet
from unprism.priors.networks.small_unet import SmallUnet
from unprism.priors.regularizers.tiles import Tiles
from unprism.priors.regularizers.tv import Tv
from unprism.solvers.settings import Calibration, Fit, Settings

_FAST = Settings(
    rounds=12,
    steps=14,
    prior=Tiles(),
    strength=(0.15, 0.025),
    eta=0.002,
    relaxation=1.9,
    nonnegative=True,
    subspace=Subspace(),
    average=0.25,
    calibration=Calibration(noise_gain=1.3),
)
_FIXED_WEIGHTS = Calibration(estimate_noise=False)

PRESETS = {
    "fast": _FAST,
    "default": replace(
        _FAST,
        rounds=20,
        steps=12,
        network=SmallUnet(),
        fit=Fit(
            steps=40,
            mu=1e-6,
            rho=1e-9,
            learning_rate=(2e-3, 5e-4),
            input="estimate",
            input_noise=1,
            crop=48,
            batch=2,
        ),
    ),
    "gap-tv": Settings(
        rounds=10,
        steps=10,
        inner="gap",
        prior=Tv(),
        eta=1e-6,
        start="adjoint",
        calibration=Calibration(estimate_noise=False, noise_gain=0),
    ),
    "admm-tv": Settings(rounds=10, steps=10, prior=Tv(warm=True), strength=(0.3, 0.05)),
    "paper": Settings(
        rounds=60,
        steps=1,
        strength=(0.1, 0.1 * 0.99**59),
        eta=0.0,
        network=PaperUnet(),
        fit=Fit(
            steps=(500,) * 10 + (700,) * 20 + (1200,),
            mu=(0.01, 0.01 * 0.998**59),
            rho=0.001,
            restart=True,
            keep_every=25,
        ),
        calibration=Calibration(align=False, holdout=0, estimate_noise=False),
        start="adjoint",
        result="network",
        recorded_peak=True,
    ),
}
