"""The cubes that a page holds, in groups that it shows side by side."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from unprism.report.facts import cube_facts
from unprism.report.measures import MEASURES
from unprism.report.packing import Packed
from unprism.report.previews import Preview

Panel = dict[str, Any]


@dataclass
class Viewer:
    """A case is one entry of the page's menu. Its panels refer to `arrays` by key."""

    cases: list[dict[str, Any]] = field(default_factory=list)
    arrays: dict[str, Packed] = field(default_factory=dict)
    size: int = 0  # of the arrays and pictures, in bytes

    def add_case(self, name: str, preview: Preview, panels: list[Panel]) -> str:
        """`preview` gives the panels their exposure. Returns the name, made unique."""
        taken = {case["name"] for case in self.cases}
        unique, number = name, 1
        while unique in taken:
            number += 1
            unique = f"{name} ({number})"
        case = {"name": unique, "panels": panels} | preview["layout"] | preview["exposure"]
        self.cases.append(case)
        return unique

    def cube_panel(self, name: str, preview: Preview, record: Mapping[str, Any]) -> Panel:
        """`record` holds the cube's scores, fit, verdict and history, as far as they are known."""
        arrays = {
            part: self._keep(preview[part])
            for part in ("values", "truth", "std", "residual")
            if part in preview
        }
        return _described(name, record) | arrays

    def picture_panel(self, name: str, png: bytes, record: Mapping[str, Any]) -> Panel:
        """For a run of which an earlier release kept no values that the page can use."""
        address = "data:image/png;base64," + base64.b64encode(png).decode()
        self.size += len(address)
        return _described(name, record) | {"picture": address}

    def _keep(self, packed: Packed) -> str:
        """Equal arrays are kept once. Each run packs its truth anew, and the finest is kept."""
        content = f"{packed['unit']} {packed['basis']} {packed['planes']} {packed['missing']}"
        key = (packed.get("digest") or hashlib.sha256(content.encode()).hexdigest())[:16]
        kept = self.arrays.get(key)
        if kept is None or packed["error"]["rms"] < kept["error"]["rms"]:
            self.size += len(packed["planes"]) - (len(kept["planes"]) if kept else 0)
            self.arrays[key] = packed
        return key


def _described(name: str, record: Mapping[str, Any]) -> Panel:
    return {
        "name": name,
        "method": record.get("method", name),
        "side": record.get("side"),
        "caption": _caption(record),
        "facts": cube_facts(record),
        "verdict": record.get("verdict"),
        "history": record.get("history", {}),
        "residual_of_result": record.get("residual"),
    }


def _caption(record: Mapping[str, Any]) -> str:
    figures = [
        MEASURES[name].with_unit(record[name])
        for name in ("psnr", "sam")
        if record.get(name) is not None
    ]
    held_out = record.get("held_out_error")
    if not figures and held_out is not None:
        return f"{MEASURES['held_out_error'].with_unit(held_out)} held-out error"
    return ", ".join(figures)
