"""One outer iteration of min ½|y - Hx|² + λ R(x) + ρ/2 |y - H T_Θ(e)|² subject to x = T_Θ(e)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from unprism.filters import blur
from unprism.optics import Operator
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.solvers import alignment
from unprism.solvers.admm import Admm, rms
from unprism.solvers.fidelity import estimate_variance, fidelity_weights, relative_error
from unprism.solvers.inner import DataStep, Gap, InnerAdmm
from unprism.solvers.network import NetworkStep, Target
from unprism.solvers.problem import Problem
from unprism.solvers.settings import Schedule, Settings, value_at
from unprism.solvers.state import State

# The share of the rounds in which pixels are held out, and noise and pose are still estimated.
CALIBRATING_SHARE = 0.7
NOISE_FLOOR = 0.8


class Round:
    """Holds the weights, basis and mask of a round. `run` updates `tensors` and fills `record`."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        state: State,
        random: torch.Generator,
        tick: Callable[[], None],
    ) -> None:
        self.problem, self.settings, self.random, self.tick = problem, settings, random, tick
        self.index, progress = state.round, settings.progress(state.round)
        self.tensors = {name: value.to(problem.y.device) for name, value in state.tensors.items()}
        self.record: dict[str, Tensor] = {}
        self.eta = value_at(settings.eta, progress) if settings.prior else 0.0
        self.mu = value_at(settings.fit.mu, progress) if settings.network else 0.0

        x = self.tensors["x"]
        self.calibrating = self.index < CALIBRATING_SHARE * settings.rounds
        self.holding = self.calibrating and settings.calibration.holdout > 0
        self.fitted = problem.valid & ~problem.held_out if self.holding else problem.valid
        self.operator = alignment.posed(problem, self.tensors["pose"])
        gain, noise = settings.calibration.noise_gain, self.tensors["noise"]
        # The noise that reaches the cube keeps the prior from being turned down further.
        reaching = gain * noise.mean() / (len(x) * self.operator.mask.square().mean())
        self.strength = math.hypot(
            value_at(settings.strength, progress), NOISE_FLOOR * reaching.sqrt()
        )
        self.weights = fidelity_weights(gain * noise, self.fitted, self.strength, self.eta)
        self.basis = settings.subspace.basis(x, self.index > 0) if settings.subspace else Basis()

    def run(self) -> None:
        settings, tensors = self.settings, self.tensors
        if not settings.network:
            tensors["x"] = self._x_step(None)
        elif not settings.steps:
            tensors["x"] = tensors["output"] = self._network_step(tensors["x"])
            self._assess(tensors["x"])
        else:
            outer = Admm(
                tensors["x"], tensors["output"], -tensors["b"], self._last(settings.fit.mu)
            )
            outer.set_penalty(self.mu)
            outer.step(self._x_step, self._network_step)
            tensors.update(x=outer.x, output=outer.v, b=-outer.u)
            self.record["outer_primal"], self.record["outer_dual"] = outer.residuals()
        self.record["estimate_rms"] = rms(tensors["x"])

    def _last(self, schedule: Schedule) -> float:
        return value_at(schedule, self.settings.progress(max(self.index - 1, 0)))

    def _unexplained(self, x: Tensor) -> Tensor:
        return self.problem.y - self.tensors["dark"] - self.operator.forward(x)

    def _network_step(self, cube: Tensor) -> Tensor:
        network = NetworkStep(self.settings, cube, self.tensors, self.random)
        target = Target(cube, self._unexplained(cube), self.weights, self.operator)
        output = network(target, self.basis, self.index, self.tick)
        self.tensors |= network.stored()
        return output

    def _x_step(self, anchor: Tensor | None) -> Tensor:
        settings, basis, tensors = self.settings, self.basis, self.tensors
        y, free_dark = self.problem.y - tensors["dark"], self.problem.finds_dark
        penalty, mask_error = self.eta + self.mu, self._mask_error()
        data = DataStep(y, self.operator, basis, self.weights, penalty, mask_error, free_dark)
        z = basis.to_coefficients(tensors["x"])
        if settings.inner == "gap":
            gap = Gap(z, tensors["v"], data, self._denoiser(z))
            x = fitted = basis.to_cube(self._iterate(gap.step))
            tensors["v"] = gap.carried
        else:
            last_eta = self._last(settings.eta) if settings.prior else 0.0
            engine = Admm(
                z, z, basis.gradient_to_coefficients(-tensors["v"]), last_eta, settings.relaxation
            )
            engine.set_penalty(self.eta)
            anchor = None if anchor is None else basis.to_coefficients(anchor)
            inner = InnerAdmm(engine, data, self._denoiser(z), anchor, self.mu)
            x = basis.to_cube(self._iterate(inner.step))
            tensors["v"], fitted = basis.gradient_to_cube(engine.u).neg(), basis.to_cube(engine.x)
            self.record["inner_primal"], self.record["inner_dual"] = engine.residuals()
        tensors["dark"] = tensors["dark"] + data.dark
        self._assess(fitted, data.blamed_on_mask())
        if self.calibrating and settings.calibration.align:
            tensors["pose"] = alignment.refine(self.problem, tensors["pose"], x, data, self.index)
        return x.contiguous()

    def _mask_error(self) -> Operator | None:
        pose, gain = self.tensors["pose"], self.settings.calibration.noise_gain
        if not (gain and pose.any()):
            return None
        doubt = alignment.mask_doubt(self.problem, pose) * (gain**0.5 / self.strength)
        # Blurred, or a pixel that is wrongly black would leave no room for an error, and stay so.
        return self.operator.with_mask(blur(self.tensors["x"], 1.5) * doubt)

    def _denoiser(self, estimate: Tensor) -> Denoiser:
        settings, basis = self.settings, self.basis
        prox = None
        if settings.prior:
            prox = settings.prior.denoiser(estimate, self.strength, basis, self.random)

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            clean = prox(noisy, guide) if prox else noisy
            return basis.clipped_at_zero(clean) if settings.nonnegative else clean

        return denoise

    def _iterate(self, step: Callable[[], Tensor]) -> Tensor:
        """Run the inner loop; in the last rounds, fold its iterates into the running mean."""
        settings = self.settings
        averaged = self.index + 1 - settings.rounds + math.ceil(settings.average * settings.rounds)
        total = None
        for _ in range(settings.steps):
            z = step()
            if averaged > 0:
                total = z.clone() if total is None else total.add_(z)
            self.tick()
        if total is not None:
            mean = self.basis.to_cube(total.div_(settings.steps)).contiguous()
            self.tensors["mean"] = self.tensors.get("mean", mean).lerp(mean, 1 / averaged)
        return z

    def _assess(self, x: Tensor, blamed_on_mask: Tensor | float = 0.0) -> None:
        """Record how well x explains the snapshot, and learn the noise from it."""
        problem = self.problem
        residual = self._unexplained(x) - blamed_on_mask
        self.record["residual"] = relative_error(residual, problem.y, self.fitted)
        if self.holding:
            self.record["held_out_error"] = relative_error(residual, problem.y, problem.held_out)
            self.tensors["held_out_error"] = residual * problem.held_out
            if self.settings.calibration.estimate_noise:
                self.tensors["noise"] = estimate_variance(problem, residual, self.fitted)
