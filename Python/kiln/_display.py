"""A result's first and last rows, as text and as HTML."""

import html
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .errors import ExecutionError

_MOST_ROWS = 20
_MOST_CHARACTERS = 50
_GAP = "…"


def _shortened(text: str) -> str:
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: _MOST_CHARACTERS + 1])
    return shown if len(shown) <= _MOST_CHARACTERS else shown[: _MOST_CHARACTERS - 1] + _GAP


def _cell(value_at: Callable[[int], Any], row: int) -> str:
    try:
        value = value_at(row)
    except ExecutionError:  # Python's dates end at the year 9999.
        return "(out of range)"
    if value is None:
        return "NULL"
    return str(value).lower() if isinstance(value, bool) else _shortened(str(value))


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text
    )


@dataclass
class Preview:
    names: list[str]
    types: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    summary: str

    @staticmethod
    def of(table: Any, types: list[str], columns: list[Callable[[int], Any]]) -> "Preview":
        from pyarrow import types as arrow

        def cells(first: int, end: int) -> list[list[str]]:
            return [[_cell(column, row) for column in columns] for row in range(first, end)]

        count, half = table.num_rows, _MOST_ROWS // 2
        summary = f"{count:,} row{'' if count == 1 else 's'}"
        if count <= _MOST_ROWS:
            rows = cells(0, count)
        else:
            rows = [*cells(0, half), [_GAP] * len(types), *cells(count - half, count)]
            summary += f" ({_MOST_ROWS} shown)"
        tests = (arrow.is_integer, arrow.is_floating, arrow.is_decimal)
        numeric = [any(test(field.type) for test in tests) for field in table.schema]
        names = [_shortened(name) for name in table.column_names]
        return Preview(names, [_shortened(name) for name in types], numeric, rows, summary)

    def text(self) -> str:
        lines = [self.names, self.types, *self.rows]
        widths = [max(_width(cell) for cell in column) for column in zip(*lines, strict=True)]

        def line(cells: list[str]) -> str:
            padded = []
            for cell, width, right in zip(cells, widths, self.numeric, strict=True):
                padding = " " * (width - _width(cell))
                padded.append(padding + cell if right else cell + padding)
            return "  ".join(padded).rstrip()

        lines.insert(2, ["─" * width for width in widths])
        return "\n".join([*map(line, lines), self.summary])

    def html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            sides = ("right" if right else "left" for right in self.numeric)
            return "".join(
                f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            ).join(("<tr>", "</tr>"))

        head = row("th", self.names) + row("td", self.types)
        body = "".join(row("td", cells) for cells in self.rows)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{self.summary}</p>"
