"""Gives a command the keywords of a Python function as its options, so that each is spelt once."""

import inspect
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter, Token

from unprism.api.calls import Numbers, Shots, Source

Command = TypeVar("Command", bound=Callable[..., int | None])
# No --no-overwrite beside each flag; of an option that is given twice, the last counts.
EVERY_OPTION = Parameter(negative=(), allow_repeating=True, json_list=False)


def _text(_: type, tokens: Sequence[Token]) -> str:
    """cyclopts would take the word in `--normalize none` for None."""
    return tokens[-1].value


def _pairs(_: type, tokens: Sequence[Token]) -> list[tuple[str, str]]:
    names = [token.value for token in tokens]
    return list(zip(names[::2], names[1::2], strict=True))


def _whole_number(_: type, tokens: Sequence[Token]) -> int:
    """cyclopts would round 2.5."""
    text = tokens[-1].value
    if not text.lstrip("+-").isdecimal():
        raise ValueError(f"expected a whole number, not {text!r}")
    return int(text)


def whole_numbers(text: str, count: int) -> tuple[int, ...]:
    parts = text.split(",")
    if len(parts) != count or not all(part.strip().isdecimal() for part in parts):
        raise ValueError(f"expected {count} whole numbers joined by commas, not {text!r}")
    return tuple(map(int, parts))


def _window(_: type, tokens: Sequence[Token]) -> tuple[int, ...]:
    return whole_numbers(tokens[-1].value, 4)


Output = Annotated[Path, Parameter(alias="-o", metavar="FILE")]
NumberList = Annotated[
    str | None, Parameter(converter=_text, metavar="LIST", allow_leading_hyphen=True)
]
Text = Annotated[str | None, Parameter(converter=_text)]
Window = tuple[int, int, int, int] | None
# How a Python keyword's type is written on the command line. Any other is left to cyclopts.
OPTION_TYPES: dict[Any, Any] = {
    Source: Annotated[str | None, Parameter(converter=_text, metavar="FILE")],
    str | Path | None: Annotated[str | None, Parameter(converter=_text, metavar="FILE")],
    Shots | None: Annotated[
        list[tuple[str, str]] | None, Parameter(converter=_pairs, metavar="SHOT MASK")
    ],
    Numbers | None: NumberList,
    str | None: Text,
    int: Annotated[int, Parameter(converter=_whole_number)],
    int | None: Annotated[int | None, Parameter(converter=_whole_number)],
    Window: Annotated[Window, Parameter(converter=_window, n_tokens=1, metavar="T,L,H,W")],
}
LIST_HELP = "A LIST is 450,460,470, or the range first:last:step, or a text file of numbers."


def takes_a_list(command: Callable[..., Any]) -> bool:
    options = inspect.signature(command).parameters.values()
    return any(option.annotation is NumberList for option in options)


def options_of(call: Callable[..., Any], but: Collection[str] = ()) -> Callable[[Command], Command]:
    """The command's `**options` become the keywords of `call` that it does not name itself.

    The help texts come from the docstring of `call`.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        named = [option for option in own.values() if option.kind != option.VAR_KEYWORD]
        taken = [
            keyword.replace(
                kind=keyword.KEYWORD_ONLY,
                annotation=OPTION_TYPES.get(keyword.annotation, keyword.annotation),
            )
            for name, keyword in inspect.signature(call).parameters.items()
            if name not in own and name not in but
        ]
        command.__signature__ = inspect.Signature([*named, *taken])  # type: ignore[attr-defined]
        command.__doc__ = call.__doc__
        return command

    return decorate
