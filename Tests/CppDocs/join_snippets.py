"""Writes one program of the pages' C++ blocks, in order. A JSON block must be a valid plan.

usage: join_snippets.py OUTPUT PAGE...
"""

import re
import sys
from pathlib import Path

_BLOCK = re.compile(r"^```(cpp|json)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)


def program(pages: list[Path]) -> str:
    includes = ["#undef NDEBUG", "#include <cassert>", "#include <iostream>"]
    body = []
    for page in pages:
        text = page.read_text()
        blocks = list(_BLOCK.finditer(text))
        if not blocks:
            sys.exit(f"{page} has no snippet")
        for block in blocks:
            language, code = block.groups()
            line = text.count("\n", 0, block.start(2)) + 1
            includes += _INCLUDE.findall(code)
            if language == "json":
                code = f'kiln::QueryPlan::fromJson(R"json({code})json");'
            body += [f'#line {line} "{page}"', _INCLUDE.sub("", code)]
    return "\n".join([*includes, "int main() {", *body, "}\n"])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(program([Path(page) for page in sys.argv[2:]]))
