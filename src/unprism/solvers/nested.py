"""The outer loop: min ½|y - Hx|² + λ R(x) + ρ/2 |y - H T_Θ(e)|² subject to x = T_Θ(e)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unprism.errors import SolveError
from unprism.priors.basis import Basis
from unprism.solvers import alignment
from unprism.solvers.admm import Admm, rms
from unprism.solvers.fidelity import estimate_variance, fidelity_weights
from unprism.solvers.inner import DataStep, Gap, InnerAdmm, nonnegative
from unprism.solvers.network import NetworkStep
from unprism.solvers.pattern import detail
from unprism.solvers.problem import Measurement, Problem
from unprism.solvers.settings import Settings, value_at
from unprism.solvers.state import State

# The share of the rounds in which held-out pixels are still held out.
HOLDOUT_SHARE = 0.7
# An estimate this far above the scene's expected range has diverged.
DIVERGED = 1e4


def _ignore() -> None:
    pass


class Solver:
    """`start()` makes the first state and `step(state)` the next; neither changes the solver."""

    def __init__(
        self, measurement: Measurement, settings: Settings, device: torch.device | str = "cpu"
    ) -> None:
        self.settings, self.device = settings, torch.device(device)
        self.problem = Problem(measurement, settings, self.device)

    def start(self) -> State:
        settings, problem = self.settings, self.problem
        pose = alignment.first_pose(problem, settings.calibration)
        operator, _ = alignment.posed(problem, pose)
        if settings.start == "adjoint":
            x = operator.adjoint(problem.y)
        else:
            spread = operator.with_mask(torch.ones_like(operator.mask[:1])).adjoint(
                problem.brightness
            )
            x = spread.mean(0).expand_as(spread).contiguous()
        tensors = {"x": x, "b": torch.zeros_like(x), "pose": pose}
        tensors["v"] = torch.zeros_like(problem.y if settings.inner == "gap" else x)
        tensors["noise"] = torch.full_like(problem.y, problem.declared_variance)
        if settings.calibration.estimate_noise and not problem.declared_variance:
            # A cautious first guess: noise that is fitted early never leaves the cube.
            unexplained = detail((problem.y - operator.forward(x)) * problem.valid)
            tensors["noise"] = estimate_variance(problem, unexplained, problem.valid) / 3
        tensors["theta"] = x.new_zeros(0)
        if settings.network:
            tensors |= NetworkStep(settings, x, {}, self.random(-1)).stored() | {"output": x}
        return State(0, problem.scale, tensors)

    def step(self, state: State, tick: Callable[[], None] = _ignore) -> State:
        """One round. `tick` is called after each inner or network step."""
        current = _Round(self, state, tick)
        current.run()
        values = torch.stack(list(current.record.values())).tolist()  # the round's one wait
        record = dict(zip(current.record, values, strict=True))
        if not all(map(math.isfinite, values)) or record["estimate_rms"] > DIVERGED:
            raise SolveError(
                f"the solve diverged in round {state.round + 1}; "
                "raise eta, or lower relaxation or fit.learning_rate"
            )
        return State(state.round + 1, state.scale, current.tensors, [*state.history, record])

    def solve(self) -> Tensor:
        state = self.start()
        while state.round < self.settings.rounds:
            state = self.step(state)
        return self.estimate(state)

    def estimate(self, state: State) -> Tensor:
        """The cube, in the snapshot's units."""
        name = "output" if self.settings.result == "network" else "x"
        return state.tensors.get("mean", state.tensors[name]) * state.scale

    def random(self, index: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.settings.seed, index + 1]).generate_state(1)[0]
        return torch.Generator().manual_seed(int(seed))


class _Round:
    """One outer iteration, with the weights, basis and mask that hold throughout it."""

    def __init__(self, solver: Solver, state: State, tick: Callable[[], None]) -> None:
        settings, problem = solver.settings, solver.problem
        self.settings, self.problem, self.index, self.tick = settings, problem, state.round, tick
        self.tensors = {name: value.to(solver.device) for name, value in state.tensors.items()}
        self.record: dict[str, Tensor] = {}
        self.random = solver.random(self.index)
        progress = settings.progress(self.index)
        self.strength = value_at(settings.strength, progress)
        self.eta = value_at(settings.eta, progress) if settings.prior else 0.0
        self.mu = value_at(settings.fit.mu, progress) if settings.network else 0.0

        x = self.tensors["x"]
        self.holding = bool(settings.calibration.holdout) and (
            self.index < HOLDOUT_SHARE * settings.rounds
        )
        self.fitted = problem.valid & ~problem.held_out if self.holding else problem.valid
        self.operator, unknown = alignment.posed(problem, self.tensors["pose"])
        variance = settings.calibration.noise_gain * self.tensors["noise"]
        if unknown is not None:
            variance = variance + unknown.forward(x.square())
        self.weights = fidelity_weights(variance, self.fitted, self.strength, self.eta)
        self.basis = settings.subspace.basis(x, self.index > 0) if settings.subspace else Basis()

    def run(self) -> None:
        settings, tensors = self.settings, self.tensors
        if not settings.network:
            tensors["x"] = self.x_step(None)
        elif not settings.steps:
            tensors["x"] = tensors["output"] = self.network_step(tensors["x"])
            self.assess(tensors["x"])
        else:
            outer = Admm(
                tensors["x"], tensors["output"], -tensors["b"], self.earlier(settings.fit.mu)
            )
            outer.set_penalty(self.mu)
            outer.step(self.x_step, self.network_step)
            tensors.update(x=outer.x, output=outer.v, b=-outer.u)
            self.record["outer_primal"], self.record["outer_dual"] = outer.residuals()
        self.record["estimate_rms"] = rms(tensors["x"])

    def earlier(self, schedule: float | tuple[float, float]) -> float:
        return value_at(schedule, self.settings.progress(max(self.index - 1, 0)))

    def network_step(self, target: Tensor) -> Tensor:
        network = NetworkStep(self.settings, target, self.tensors, self.random)
        output = network(
            target, self.problem.y, self.operator, self.weights, self.basis, self.index, self.tick
        )
        self.tensors |= network.stored()
        return output

    def x_step(self, anchor: Tensor | None) -> Tensor:
        settings, basis, tensors = self.settings, self.basis, self.tensors
        data = DataStep(self.problem.y, self.operator, basis, self.weights, self.eta + self.mu)
        z = basis.to_coefficients(tensors["x"])
        denoise = lambda noisy, guide: noisy  # noqa: E731
        if settings.prior:
            denoise = settings.prior.denoiser(z, self.strength, basis, self.random)
        if settings.nonnegative:
            denoise = nonnegative(denoise, basis)

        if settings.inner == "gap":
            gap = Gap(z, tensors["v"], data, denoise)
            x = fitted = basis.to_cube(self.iterate(gap.step))
            tensors["v"] = gap.carried
        else:
            dual = basis.gradient_to_coefficients(-tensors["v"])
            engine = Admm(z, z, dual, self.eta and self.earlier(settings.eta), settings.relaxation)
            engine.set_penalty(self.eta)
            anchor = None if anchor is None else basis.to_coefficients(anchor)
            x = basis.to_cube(self.iterate(InnerAdmm(engine, data, denoise, anchor, self.mu).step))
            tensors["v"], fitted = -basis.gradient_to_cube(engine.u), basis.to_cube(engine.x)
            self.record["inner_primal"], self.record["inner_dual"] = engine.residuals()
        self.assess(fitted)
        if settings.calibration.align and self.index < HOLDOUT_SHARE * settings.rounds:
            tensors["pose"] = alignment.refine(self.problem, tensors["pose"], x, data, self.index)
        return x.contiguous()

    def iterate(self, step: Callable[[], Tensor]) -> Tensor:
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
            mean = self.basis.to_cube(total / settings.steps).contiguous()
            self.tensors["mean"] = self.tensors.get("mean", mean).lerp(mean, 1 / averaged)
        return z

    def assess(self, x: Tensor) -> None:
        """Record how well x explains the snapshot, and learn the noise from it."""
        problem = self.problem
        residual = problem.y - self.operator.forward(x)
        self.record["residual"] = relative_error(residual, problem.y, self.fitted)
        if self.holding:
            self.record["held_out_error"] = relative_error(residual, problem.y, problem.held_out)
            self.tensors["held_out_error"] = residual * problem.held_out
            if self.settings.calibration.estimate_noise:
                self.tensors["noise"] = estimate_variance(problem, residual, self.fitted)


def relative_error(residual: Tensor, y: Tensor, pixels: Tensor) -> Tensor:
    return rms(residual * pixels) / rms(y * pixels).clamp(min=1e-20)
