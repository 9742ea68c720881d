"""A result's first and last rows, as text and as HTML."""

import html
import unicodedata
from dataclasses import dataclass

from . import _native
from ._fetching import take
from .errors import ExecutionError
from .sqltypes import NUMBER

_MOST_CHARACTERS = 50
_GAP = "…"


def _shortened(text: str) -> str:
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: _MOST_CHARACTERS + 1])
    return shown if len(shown) <= _MOST_CHARACTERS else shown[: _MOST_CHARACTERS - 1] + _GAP


def _cell(row: _native.Rows, column: int) -> str:
    try:
        (value,) = row.values(column, True)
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
    def of(rows: _native.Rows, most_rows: int, has_more: bool) -> "Preview":
        """With `has_more`, these are only the first rows of a query."""
        types, count = rows.types, rows.size

        def cells(first: int, end: int) -> list[list[str]]:
            rest, lines = rows.peek(end), []
            rest.skip(first)
            while (row := take(rest, 1)).size > 0:
                lines.append([_cell(row, column) for column in range(len(types))])
            return lines

        summary = f"{'Over ' if has_more else ''}{count:,} row{'' if count == 1 else 's'}"
        if count <= most_rows and not has_more:
            shown = cells(0, count)
        else:
            last = 0 if has_more else most_rows // 2
            shown = [*cells(0, most_rows - last), [_GAP] * len(types), *cells(count - last, count)]
            summary += f" ({most_rows} shown)"
        numeric = [sql_type == NUMBER for sql_type in types]
        names = [_shortened(name) for name in rows.names]
        return Preview(names, [_shortened(name) for name in types], numeric, shown, summary)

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
