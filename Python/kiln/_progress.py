"""A bar for a statement that takes long, in a terminal or a notebook."""

import html
import os
import sys
from collections.abc import Callable
from typing import Any

_SECONDS_BEFORE = 2.0
_SECONDS_BETWEEN = 0.1
_BAR_WIDTH = 20


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _in_terminal() -> bool:
    try:
        return os.isatty(sys.stderr.fileno()) and os.environ.get("TERM") != "dumb"
    except (AttributeError, OSError, ValueError):  # It is None, no file, or closed.
        return False


def has_display() -> bool:
    return _in_notebook() or _in_terminal()


class Progress:
    """Called while the main thread waits, with the seconds so far, and at the end with None."""

    def __init__(self, ask: Callable[[], tuple[str, float | None]], is_on: bool) -> None:
        self.is_on = is_on
        self._ask = ask
        self._shown_at: float | None = None
        self._output: Any = None

    def __call__(self, seconds: float | None) -> None:
        if seconds is None:
            if self._shown_at is not None:
                self._show("", None)
            self._shown_at = self._output = None
            return
        due = _SECONDS_BEFORE if self._shown_at is None else self._shown_at + _SECONDS_BETWEEN
        if self.is_on and seconds >= due:
            text, share = self._ask()
            self._shown_at = seconds
            self._show(f"{seconds:.0f} s  {''.join(filter(str.isprintable, text))}", share)

    def _show(self, text: str, share: float | None) -> None:
        if _in_notebook():
            value = "" if share is None else f' value="{share:.3f}"'
            page = text and f"<progress{value}></progress> {html.escape(text)}"
            forms = {"text/html": page, "text/plain": text}
            if self._output is None:
                display = sys.modules["IPython"].display.display
                self._output = display(forms, raw=True, display_id=True)
            else:
                self._output.update(forms, raw=True)
        elif _in_terminal():
            if share is not None:
                text = f"[{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:4.0%}  {text}"
            # Wrapping is off meanwhile, so that a long line can be erased.
            print(f"\r\x1b[?7l{text}\x1b[K\x1b[?7h", end="", file=sys.stderr, flush=True)
