"""The run's connection to Dask: tracks the live workers, sends them heartbeats, and submits requests."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from harness.errors import HarnessError, missing_extra_error
from harness.remote.cluster import relay

_CONNECT_SECONDS = 10
_HEARTBEAT_SECONDS = 1.0
_POLL_SECONDS = 0.2
# How long a run waits for a worker when it has none.
WORKER_WAIT_SECONDS = 30


class RequestLost(Exception):
    """Raised when Dask gives up on a request. The message says why."""


class Connection:
    """A Dask client for one run. `run` is the run's id, and `spec` its encoded `RunSpec`.

    Setting `stopped` makes every waiting call return soon.
    """

    def __init__(self, address: str, run: str, spec: bytes) -> None:
        if find_spec("distributed") is None:
            raise missing_extra_error("--cluster", "cluster")
        from distributed import Client

        connect: Any = Client  # It has hardly any annotations.
        for name in ("distributed", "tornado"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._run = run
        self._in_flight: Counter[str] = Counter()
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
        # As the result of a Dask task, the spec goes to each worker once, and is remade if its holder dies.
        self._spec = self._client.submit(bytes, spec, pure=False)
        threading.Thread(target=self._heartbeat_loop, daemon=True).start()

    def await_workers(self) -> dict[str, int]:
        """Return each live worker's number of threads, by address, and wait if there is none.

        The result is empty if there has been no worker for `WORKER_WAIT_SECONDS`, or if the run is stopped
        first.
        """
        while not (workers := self.workers) and time.monotonic() < self._last_seen + WORKER_WAIT_SECONDS:
            if self.stopped.wait(_POLL_SECONDS):
                break
        return workers

    def send_request(self, request: bytes, eligible: Mapping[str, int]) -> tuple[str, bytes] | None:
        """Send a request to the least busy eligible worker, and return that worker's address and reply.

        Return None if the worker dies or the run is stopped. The worker is chosen here because Dask would
        send most requests to the one that already has the spec.
        """
        with self._lock:
            worker = min(eligible, key=lambda each: self._in_flight[each] / eligible[each])
            self._in_flight[worker] += 1
        try:
            future = self._client.submit(
                relay.send_request, self._run, self._spec, request, pure=False, workers=[worker]
            )
            reply = _fetch_in_background(future)
            while not self.stopped.is_set() and worker in self.workers:
                if wait([reply], _POLL_SECONDS).done:
                    return worker, reply.result()
            self._in_background(future.cancel)
        except Exception as error:
            raise RequestLost(str(error).partition("\n")[0] or type(error).__name__) from None
        finally:
            with self._lock:
                self._in_flight[worker] -= 1
        return None

    def close(self) -> None:
        """Stop the run's agents and disconnect, without waiting long for either."""
        self.stopped.set()
        if self.workers:
            self._in_background(self._broadcast, relay.stop_agent).join(_CONNECT_SECONDS)
        self._in_background(self._client.close).join(_HEARTBEAT_SECONDS * 3)

    def _heartbeat_loop(self) -> None:
        while not self.stopped.wait(_HEARTBEAT_SECONDS):
            self._in_background(self._broadcast, relay.heartbeat)
            self._in_background(self._refresh_workers)
            # If the scheduler itself has died, no refresh returns to empty the list.
            if time.monotonic() > self._last_seen + WORKER_WAIT_SECONDS:
                self.workers = {}

    def _refresh_workers(self) -> None:
        self.workers = self._client.nthreads()
        if self.workers:
            self._last_seen = time.monotonic()

    def _broadcast(self, function: Callable[[str], None]) -> None:
        self._client.run(function, self._run, on_error="ignore")

    def _in_background(self, function: Callable[..., None], *arguments: object) -> threading.Thread:
        """Call a function in a new thread, ignoring its errors, and return the thread.

        A call that meets a dead worker or scheduler may hang for a long time, and can fail in many ways.
        """

        def call() -> None:
            with suppress(Exception):
                function(*arguments)

        thread = threading.Thread(target=call, daemon=True)
        thread.start()
        return thread


def _fetch_in_background(future: Any) -> Future[bytes]:
    """Return a standard future for a Dask future's result, which can safely be polled with a time-out.

    Dask's own time-out would cancel a fetch that has begun, for all the futures that share it.
    """
    reply: Future[bytes] = Future()

    def fetch() -> None:
        try:
            reply.set_result(future.result())
        except Exception as error:
            reply.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    return reply
