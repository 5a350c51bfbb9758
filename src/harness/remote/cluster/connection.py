"""A run's side of Dask: knows which workers are alive, and has one of them take a request."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from harness.errors import HarnessError, missing_extra
from harness.remote.cluster import relay

_CONNECT_SECONDS = 10
_BEAT_SECONDS = 1.0
_LOOK_SECONDS = 0.2
# How long a run waits for a worker when it has none.
PATIENCE_SECONDS = 30


class Lost(Exception):
    """Dask gave up on a request. The message says why."""


class Connection:
    def __init__(self, address: str, run: str, greeting: bytes) -> None:
        if find_spec("distributed") is None:
            raise missing_extra("--cluster", "cluster")
        from distributed import Client

        connect: Any = Client  # It has hardly any annotations.
        for name in ("distributed", "tornado"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._run = run
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.stopped = threading.Event()
        try:
            self._client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="harness")
            # Each worker's address, and its number of threads.
            self.workers: dict[str, int] = self._client.nthreads()
        except Exception as error:
            raise HarnessError(
                f"cannot reach a Dask scheduler at {address}: {error}. Start one with `dask scheduler`."
            ) from None
        self._last_seen = time.monotonic()
        # As a task's result it goes to each worker once, and is made again if its holder dies.
        self._greeting = self._client.submit(bytes, greeting, pure=False)
        threading.Thread(target=self._keep_in_touch, daemon=True).start()

    def await_workers(self) -> dict[str, int]:
        """Empty if there has been none for long, or the run is stopped."""
        while not (workers := self.workers) and time.monotonic() < self._last_seen + PATIENCE_SECONDS:
            if self.stopped.wait(_LOOK_SECONDS):
                break
        return workers

    def ask(self, request: bytes, willing: Mapping[str, int]) -> tuple[str, bytes] | None:
        """Has the least busy answer, and says who did. None if it died, or the run is stopped.

        Left to itself, Dask would send most requests to the worker that already has the greeting.
        """
        with self._lock:
            worker = min(willing, key=lambda each: self._asked[each] / willing[each])
            self._asked[worker] += 1
        try:
            future = self._client.submit(
                relay.ask, self._run, self._greeting, request, pure=False, workers=[worker]
            )
            reply = _fetching(future)
            while not self.stopped.is_set() and worker in self.workers:
                if wait([reply], _LOOK_SECONDS).done:
                    return worker, reply.result()
            self._in_background(future.cancel)
        except Exception as error:
            raise Lost(str(error).partition("\n")[0] or type(error).__name__) from None
        finally:
            with self._lock:
                self._asked[worker] -= 1
        return None

    def close(self) -> None:
        self.stopped.set()
        if self.workers:
            self._in_background(self._tell_all, relay.dismiss).join(_CONNECT_SECONDS)
        self._in_background(self._client.close).join(_BEAT_SECONDS * 3)

    def _keep_in_touch(self) -> None:
        while not self.stopped.wait(_BEAT_SECONDS):
            self._in_background(self._tell_all, relay.beat)
            self._in_background(self._count_workers)
            if time.monotonic() > self._last_seen + PATIENCE_SECONDS:
                self.workers = {}

    def _count_workers(self) -> None:
        self.workers = self._client.nthreads()
        if self.workers:
            self._last_seen = time.monotonic()

    def _tell_all(self, function: Callable[[str], None]) -> None:
        self._client.run(function, self._run, on_error="ignore")

    def _in_background(self, function: Callable[..., None], *arguments: object) -> threading.Thread:
        """A call that meets a dead worker or scheduler may hang for long, and fail in many ways."""

        def call() -> None:
            with suppress(Exception):
                function(*arguments)

        thread = threading.Thread(target=call, daemon=True)
        thread.start()
        return thread


def _fetching(future: Any) -> Future[bytes]:
    """Dask's own time-out would cancel a fetch that has begun, for all the futures that share it."""
    reply: Future[bytes] = Future()

    def fetch() -> None:
        try:
            reply.set_result(future.result())
        except Exception as error:
            reply.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    return reply
