"""What became of each capture of a batch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Outcome:
    """`attrs` are those of a cube that was solved now, and `error` is the cause of a failure."""

    snapshot: Path
    output: Path
    status: Literal["solved", "skipped", "failed"]
    attrs: dict[str, Any] = field(default_factory=dict, repr=False)
    error: str = ""

    def __str__(self) -> str:
        if self.status == "failed":
            return self.error
        if self.status == "skipped":
            return f"{self.output}: already done"
        fit = self.attrs["fit"]
        error = f", held out error {fit['held_out_error']:.2%}" if "held_out_error" in fit else ""
        line = f"{self.output}: {self.attrs['seconds']:.1f} s{error}"
        verdict = self.attrs["verdict"]
        return " ".join([f"{line}, DOUBTFUL:", *verdict["causes"]]) if verdict["doubtful"] else line
