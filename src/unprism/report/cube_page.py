"""The page of any cubes, with no study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from unprism.report.facts import doubts
from unprism.report.page import Page
from unprism.report.previews import Preview
from unprism.report.viewer import Viewer

MOST_SIDE_BY_SIDE = 6
# Cubes side by side share an exposure. Past this ratio of white levels, one would be unreadable.
WIDEST_EXPOSURE_RATIO = 3


@dataclass(frozen=True)
class ShownCube:
    name: str
    preview: Preview
    record: Mapping[str, Any]

    @property
    def white(self) -> float:
        return self.preview["exposure"]["white"]

    def can_join(self, group: Sequence["ShownCube"]) -> bool:
        levels = [self.white, *(cube.white for cube in group)]
        return (
            len(group) < MOST_SIDE_BY_SIDE
            and self.preview["layout"] == group[0].preview["layout"]
            and max(levels) <= WIDEST_EXPOSURE_RATIO * min(levels)
        )


def cube_page(cubes: Sequence[ShownCube]) -> Page:
    groups: list[list[ShownCube]] = []
    for cube in cubes:
        group = next((group for group in groups if cube.can_join(group)), None)
        if group:
            group.append(cube)
        else:
            groups.append([cube])

    viewer = Viewer()
    for group in groups:
        brightest = max(group, key=lambda cube: cube.white)
        panels = [viewer.cube_panel(cube.name, cube.preview, cube.record) for cube in group]
        viewer.add_case(", ".join(cube.name for cube in group), brightest.preview, panels)
    title = viewer.cases[0]["name"] if len(groups) == 1 else f"{len(cubes)} cubes"
    return Page(title, viewer, doubts=doubts((cube.name, cube.record) for cube in cubes))
