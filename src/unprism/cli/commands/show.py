from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter, Token

import unprism
from unprism.cli.options import Output, options_of, whole_numbers


def _pixels(_: type, tokens: Sequence[Token]) -> list[tuple[int, ...]]:
    return [whole_numbers(token.value, 2) for token in tokens]


Points = Annotated[
    list[Any] | None,
    Parameter(
        name="--point",
        converter=_pixels,
        metavar="ROW,COL",
        help="Plot the spectrum of this pixel. May be repeated.",
    ),
]


@options_of(unprism.show)
def show(cube: str, /, *, output: Output, points: Points = None, **options: Any) -> None:
    unprism.show(cube, output, points=points or (), **options)
    print(output)
