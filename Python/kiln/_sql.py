"""Users' names and values within the SQL that this package writes."""

import os
import re
from collections.abc import Mapping
from typing import Any

from .errors import invalid

_NAME = r'(?:[^\W\d][\w$]*|"(?:[^"]|"")+")'
QUALIFIED_NAME = rf"{_NAME}(?:\.{_NAME}){{0,2}}"
NAMES = rf"\s*{_NAME}\s*(?:,\s*{_NAME}\s*)*"

_GAP = r"(?:\s|--[^\n]*\n|/\*(?:(?!\*/|/\*).)*\*/)*"
_START = re.compile(
    rf"""{_GAP}
    (?:create[\sa-z]*\s(?:table|view)(?:\s+if\s+not\s+exists)?\s+{QUALIFIED_NAME}\s+as\b
      |copy\s*\( | describe\b | summarize\b | explain(?:\s+analyze)?\b)?
    {_GAP}
    (?:(?P<with>with\b{_GAP}(?:recursive\b)?)
      |(?=(?:select|from|values|pivot|unpivot|insert|update|delete)\b))""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def quoted(name: str) -> str:
    if not isinstance(name, str):
        raise invalid(f"A name must be a str, not {type(name).__name__}")
    return '"' + name.replace('"', '""') + '"'


def table_name(name: str) -> str:
    """`sales` or `shop.sales`, whose parts may be quoted. Any other text is one name."""
    if not isinstance(name, str) or not re.fullmatch(QUALIFIED_NAME, name):
        return quoted(name)
    return ".".join(x if x[0] == '"' else quoted(x) for x in re.findall(_NAME, name))


def literal(value: Any) -> str:
    """For a path, or an option of a reader or a writer."""
    match value:
        case bool() | int() | float():
            return str(value)
        case str() | os.PathLike():
            return "'" + str(os.fspath(value)).replace("'", "''") + "'"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
        case Mapping():
            return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    raise invalid(f"A path or an option cannot be of type {type(value).__name__}")


def options_of(given: Mapping[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """Those that are not None, by their names in SQL."""
    for name in given:
        if not name.isidentifier():
            raise invalid(f"There is no option {name!r}")
    return {aliases.get(k, k): value for k, value in given.items() if value is not None}


def with_query(statement: str, name: str, query: str) -> str | None:
    """The statement with that query in its WITH; None unless it plainly has a place for one."""
    start = _START.match(statement)
    if start is None:
        return None
    named = f"{quoted(name)} AS ({query})"
    added = f" {named}, " if start["with"] else f" WITH {named} "
    return statement[: start.end()] + added + statement[start.end() :]
