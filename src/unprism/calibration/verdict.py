"""Whether to trust a cube, and if not, the likely cause. benchmarks/verdict.py measures it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unprism.calibration.band_range import is_broad_spectrum
from unprism.calibration.camera import CalibratedView
from unprism.calibration.pattern import REACH, has_pattern
from unprism.calibration.signs import Leftover, Sign, StrayLight, imprint, leftover

# Shares of the fine detail. Good cubes stay under them, and most that lost 5 dB exceed one.
STRAY_LIGHT, STRAY_COMB, IMPRINT = 0.04, 0.022, 0.018
# A sign counts only this many standard errors from zero, which protects small snapshots.
CLEAR = 5.0
# Smoothing leaves a right model's pattern a little too weak, never too strong. So the snapshot may
# lack only this share of that pattern, and fewer standard errors tell.
SHORTFALL, CLEAR_SHORTFALL = 0.08, 3.0
# Any solve leaves a little of a narrow line in the wrong bands, so the limits are this much higher.
NARROW_ALLOWANCE = 2.0
# From this part of its limit, a sign is worth a remark.
REMARKABLE = 0.7
# The cube absorbs most of a pattern that is not there, so a shortfall of this share is a large one.
MISSING_PATTERN = 0.25
# The pattern's strength is blamed if it leaves under this share of the stray light unexplained.
BLAMES_STRENGTH = 0.55
# A tilt is blamed if this share of the stray light is in other lines.
BLAMES_OTHER_LINES = 0.65

CAUSES = {
    "missing": "The snapshot shows little of the mask's pattern. The photograph may be of another "
    f"mask, flipped, or more than {REACH} px off.",
    "faint": "The mask's pattern is fainter in the snapshot than in its photograph, as with glare, "
    "blur, changed cells, or a detector whose values are not linear in the light.",
    "strong": "The mask's pattern is stronger in the snapshot than in its photograph, which may "
    "hold a dark level or be out of focus.",
    "lines": "Light lands beside the lines where it should, as with a tilted prism or a moved "
    "mask.",
    "bands": "The bands do not land where they should. The step, the offsets or the crop may be "
    "wrong.",
    "imprint": "The cube carries the mask's pattern, as it does if the mask has bent, turned or "
    "changed since it was photographed.",
}
SLIGHT = "There is more to find, but it probably costs little."
NOT_SOUGHT = "The bench's errors were not sought: use the preset fast, or calibration.bench=true."
CALIBRATED = "If the optics were touched since the camera file was made, calibrate again."


@dataclass(frozen=True)
class Verdict:
    """A cube that is not doubtful has causes if a sign came near its limit."""

    doubtful: bool = False
    causes: tuple[str, ...] = ()

    def record(self) -> dict[str, bool | list[str]]:
        return {"doubtful": self.doubtful, "causes": list(self.causes)}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Of several shots or cameras."""
    verdicts = list(verdicts)
    doubtful = [verdict for verdict in verdicts if verdict.doubtful]
    causes = (cause for verdict in doubtful or verdicts for cause in verdict.causes)
    return Verdict(bool(doubtful), tuple(dict.fromkeys(causes)))


@torch.no_grad()
def judge(camera: CalibratedView, x: Tensor) -> Verdict:
    """x is in the solver's units."""
    operator = camera.operator
    if not has_pattern(operator.mask):
        return Verdict()
    left = leftover(operator, camera.y, camera.valid, x)
    stray, (excess, rest) = left.stray_light(), left.beside_pattern()
    of_shortfall = _severity(replace(excess, share=-excess.share), SHORTFALL, CLEAR_SHORTFALL)
    of_light, of_imprint = _of_light(stray), _severity(imprint(operator.mask, x), IMPRINT)
    allowance = 1 if is_broad_spectrum(left.smooth.mean((1, 2))) else NARROW_ALLOWANCE
    severity = max(of_light, of_shortfall, of_imprint) / allowance
    if severity < REMARKABLE:
        return Verdict()
    doubtful = severity >= 1
    causes, named_from = ([], allowance) if doubtful else ([SLIGHT], REMARKABLE * allowance)
    if of_light >= named_from:
        causes.append(CAUSES[_likely_cause(stray, excess.share, rest)])
    elif of_shortfall >= named_from:
        causes.append(CAUSES["faint"])
    if of_imprint >= named_from:
        causes.append(CAUSES["imprint"])
    if camera.view.known:
        causes.append(CALIBRATED)
    elif not camera.options.bench and len(operator.mask) == 1 and operator.disperses:
        causes.append(NOT_SOUGHT)
    return Verdict(doubtful, tuple(causes))


def _severity(sign: Sign, limit: float, clear: float = CLEAR) -> float:
    return sign.share / limit if sign.share > clear * sign.standard_error else 0.0


def _of_light(stray: StrayLight) -> float:
    return max(_severity(stray.whole, STRAY_LIGHT), _severity(stray.comb, STRAY_COMB))


def _likely_cause(stray: StrayLight, excess: float, rest: Leftover) -> str:
    elsewhere = rest.stray_light()
    if _of_light(elsewhere) < BLAMES_STRENGTH * _of_light(stray):
        return "missing" if excess < -MISSING_PATTERN else "strong" if excess > 0 else "faint"
    if elsewhere.in_other_lines > BLAMES_OTHER_LINES or not rest.operator.disperses:
        return "lines"
    return "bands"
