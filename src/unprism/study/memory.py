"""The peak memory of a piece of work."""

import threading
from typing import Self

import psutil

# A solve holds its large arrays for a whole round, which takes longer than this.
SECONDS_BETWEEN_SAMPLES = 0.02


class PeakMemory:
    """The most resident memory that this process holds inside a `with` block.

    It is sampled, because the peak that Linux reports to `getrusage` starts at the parent's, and
    not every kernel offers another.
    """

    def __init__(self) -> None:
        self.megabytes = 0.0
        self._process = psutil.Process()
        self._ended = threading.Event()
        self._sampler = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._sampler.join()
        self._sample()

    def _watch(self) -> None:
        while not self._ended.wait(SECONDS_BETWEEN_SAMPLES):
            self._sample()

    def _sample(self) -> None:
        self.megabytes = max(self.megabytes, self._process.memory_info().rss / 2**20)
