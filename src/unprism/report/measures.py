"""How each score is named and printed, and which way is better."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    digits: int
    better: int  # 1 if higher is better, -1 if lower is, and 0 if neither
    factor: float = 1

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def rounded(self, value: float) -> float:
        return round(value * self.factor, self.digits)

    def text(self, value: float, sign: str = "") -> str:
        return f"{self.rounded(value) + 0.0:{sign}.{self.digits}f}"  # adding 0.0 turns -0 into 0

    def with_unit(self, value: float) -> str:
        space = "" if self.unit in ("", "%", "°") else " "
        return f"{self.text(value)}{space}{self.unit}"


MEASURES = {
    "psnr": Measure("PSNR", "dB", 2, 1),
    "ssim": Measure("SSIM", "", 3, 1),
    "sam": Measure("SAM", "°", 2, -1),
    "psnr_cube": Measure("PSNR of the whole cube", "dB", 2, 1),
    "held_out_error": Measure("Held-out error", "%", 2, -1, factor=100),
    # A cube that has absorbed the noise, or a wrong mask, fits its snapshot best.
    "residual": Measure("Residual", "%", 2, 0, factor=100),
    "coverage": Measure("Covered by 90% intervals", "%", 1, 0, factor=100),
    "seconds": Measure("Time", "s", 1, -1),
    "peak_memory_mb": Measure("Peak memory", "MB", 0, -1),
}
