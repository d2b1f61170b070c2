from typing import Any

import unprism
from unprism.api.calls.view import DEFAULT_PAGE
from unprism.cli.options import Output, options_of


@options_of(unprism.view, but=("names",))
def view(*cubes: str, output: Output = DEFAULT_PAGE, **options: Any) -> None:
    print(unprism.view(*cubes, output=output, **options))
