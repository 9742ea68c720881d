#!/usr/bin/env python3
"""Draws the times in a report of `kiln bench sql --json` as an SVG chart."""

import argparse
import json
import math
import sys
from html import escape
from pathlib import Path
from typing import Any

WIDTH, HEIGHT = 960, 400
LEFT, RIGHT, TOP, BOTTOM = 76, 944, 64, 370
COLOURS = {"hot_ms": "#d9480f", "baseline_ms": "#5c7cfa"}


def _text(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class _LogAxis:
    """Times span decades. A bar's length would mean nothing on such an axis, so marks are dots."""

    def __init__(self, values: list[float]) -> None:
        self._low = math.floor(math.log10(min(values)) - 0.2)
        self._high = math.ceil(math.log10(max(values)) + 0.1)

    def y(self, value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(value) - self._low) / (self._high - self._low)

    def grid(self) -> list[str]:
        parts = []
        for value in (10.0**power for power in range(self._low, self._high + 1)):
            parts.append(f'<path d="M{LEFT} {self.y(value):.1f}H{RIGHT}" stroke="#dee2e6"/>')
            parts.append(_text(LEFT - 6, self.y(value) + 4, f"{_number(value)} ms", "end"))
        return parts


def draw(report: dict[str, Any], title: str) -> str:
    queries = [query for query in report["queries"] if query["hot_ms"] is not None]
    if not queries:
        sys.exit("The report has no times")
    series = {"hot_ms": f"Kiln on {report['device']}"}
    if all(query["baseline_ms"] is not None for query in queries):
        series["baseline_ms"] = report.get("baseline") or "DuckDB"
    axis = _LogAxis([query[key] for query in queries for key in series])
    xs = [LEFT + (RIGHT - LEFT) * (i + 0.5) / len(queries) for i in range(len(queries))]

    parts = [_text(LEFT, 22, title, "start", 'font-size="15" font-weight="bold"'), *axis.grid()]
    for x, query in zip(xs, queries, strict=True):
        parts.append(f'<path d="M{x:.1f} {TOP}V{BOTTOM}" stroke="#f1f3f5"/>')
        parts.append(_text(x, BOTTOM + 18, query["name"]))
    for index, (key, label) in enumerate(series.items()):
        fill = f'fill="{COLOURS[key]}"'
        total = _number(sum(query[key] for query in queries))
        parts.append(_text(LEFT + 460 * index, 44, f"● {label}: {total} ms in all", "start", fill))
        for x, query in zip(xs, queries, strict=True):
            y = axis.y(query[key])
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" {fill}/>')
            parts.append(_text(x, y - 9 if index else y + 17, _number(query[key]), style=fill))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="11" fill="#212529">'
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--title", default="Hot time of each query (lower is better)")
    arguments = parser.parse_args()
    report = json.loads(arguments.report.read_text())
    arguments.svg.write_text(draw(report, arguments.title), encoding="utf-8")


if __name__ == "__main__":
    main()
