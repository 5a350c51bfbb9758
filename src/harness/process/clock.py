"""Measures time for time-outs."""

import threading
import time

_TICK_SECONDS = 0.1
# A longer gap between two readings of the clock counts as a stop of the harness.
_MAX_GAP_SECONDS = 0.5


class Clock:
    """A monotonic clock for time-outs, which stands still while the harness is stopped, as by Ctrl-Z.

    A thread reads it ten times a second, so a long gap between two readings means that no thread was running.
    A handler for SIGCONT would not do: Python runs it only after other threads have woken and timed out.
    """

    def __init__(self) -> None:
        # How far it is behind `time.monotonic`.
        self.lag = 0.0
        self._last = time.monotonic()
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    def now(self) -> float:
        """Return the time in seconds, without the periods for which the harness was stopped."""
        with self._lock:
            last, self._last = self._last, time.monotonic()
            if self._last - last > _MAX_GAP_SECONDS:
                self.lag += self._last - last
            return self._last - self.lag

    def close(self) -> None:
        self._closed.set()

    def _tick(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self.now()
