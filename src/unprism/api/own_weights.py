"""Puts other weights in place of the shipped ones."""

from dataclasses import replace
from pathlib import Path

from unprism.errors import InputError
from unprism.priors.regularizers.learnt_tiles import LearntTiles
from unprism.solvers import Settings


def learnt_prior(settings: Settings) -> LearntTiles | None:
    prior = getattr(settings, "prior", None)
    return prior if isinstance(prior, LearntTiles) else None


def with_weights(settings: Settings, weights: str | Path | None) -> Settings:
    """None stands for the shipped weights."""
    if not (prior := learnt_prior(settings)):
        raise InputError("weights are for the prior learnt-tiles, which this method does not use")
    prior = replace(prior, weights=None if weights is None else Path(weights))
    return replace(settings, prior=prior)  # type: ignore[call-arg]
