"""How subcommands print a list: as aligned columns, or with `--json` as an array of objects."""

import json
from collections.abc import Mapping, Sequence

from generalist.cli._arguments import Options
from generalist.cli._failure import complain
from generalist.core._internal import one_line

_LONGEST_CELL = 400


def print_rows(
    options: Options, rows: Sequence[Mapping[str, object]], *columns: str, empty: str
) -> None:
    """JSON has every key. People get `columns`, or `empty` on stderr if there is no row."""
    if options.json:
        print(json.dumps(rows, indent=2, default=str))
        return
    if not rows:
        complain(empty)
    cells = [[one_line(str(row[name]), _LONGEST_CELL) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
