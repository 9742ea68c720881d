"""Keeps a worker's resident set within its memory limit, which is what Dask judges it by."""

import contextlib
import mmap
import threading
import time
from collections.abc import Iterator

from .._native import ClusterWorker

# Parts of the limit. By default Dask spills at 0.7, pauses at 0.8 and kills at 0.95; the gap is
# for decoding, compiling and exchanged rows.
_TARGET = 0.5
_LEAST_BUDGET = 0.1

# Sampling a column maps its pages within milliseconds, so a worker that fills is watched closely.
_WATCH_SECONDS = 0.01
_CLOSE_WATCH_SECONDS = 0.0005


def resident_bytes() -> int:
    with open("/proc/self/statm", "rb") as sizes:
        return int(sizes.read().split()[1]) * mmap.PAGESIZE


class MemoryLimit:
    def __init__(self, limit: int | None) -> None:
        self._target = _TARGET * (limit or 0)
        room = max(self._target - resident_bytes(), _LEAST_BUDGET * (limit or 0))
        self.budget = int(room)
        """What Kiln may allocate on the host; 0 for any amount."""
        self._tasks = 0
        self._lock = threading.Lock()
        self._busy = threading.Event()
        if limit:
            threading.Thread(target=self._watch, name="kiln-memory", daemon=True).start()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Columns beyond the budget lie in files, whose pages count as resident once touched."""
        with self._lock:
            self._tasks += 1
            self._busy.set()
        try:
            yield
        finally:
            with self._lock:
                self._tasks -= 1

    def _watch(self) -> None:
        resident = 0
        while self._busy.wait():
            time.sleep(_CLOSE_WATCH_SECONDS if resident > self._target / 2 else _WATCH_SECONDS)
            with self._lock:
                if self._tasks == 0:
                    self._busy.clear()
            resident = resident_bytes()
            if resident > self._target:
                ClusterWorker.release_spilled_pages()
