"""Self-calibration: what a snapshot shows of its camera's pose, dark level and noise."""

from unprism.calibration.findings import Calibration
from unprism.calibration.options import SelfCalibration
from unprism.calibration.scaled_view import ScaledView

__all__ = ["Calibration", "ScaledView", "SelfCalibration"]
