"""Workers of a Dask cluster that the user has started. A client opens no port of its own."""

import pickle
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from register.population.task import WorkerError, packed, perform


class Cluster:
    def __init__(self, scheduler: Any) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise WorkerError("--scheduler needs Dask: pip install distributed") from None
        if scheduler == "":  # Dask would start a cluster of its own, which listens on ports
            raise WorkerError("the scheduler's address is empty")
        self._name = secrets.token_hex(8)
        self._borrowed = isinstance(scheduler, Client)
        try:
            self._client = scheduler if self._borrowed else Client(scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WorkerError(f"no Dask scheduler answers at {scheduler}: {error}") from error

    def capacity(self) -> int:
        with _connected():
            threads = sum(self._client.nthreads().values())
        return max(threads, 1)  # waiting tasks are what makes an adaptive cluster start a worker

    def submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        task, outcome = packed(function, item), Future[Any]()
        with _connected():
            sent = self._client.submit(perform, task, self._name, pure=False)
        sent.add_done_callback(partial(_pass_on, outcome))
        outcome.add_done_callback(lambda _: sent.release())
        return outcome

    def close(self) -> None:
        if not self._borrowed:
            self._client.close()


@contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise WorkerError(f"the Dask scheduler was lost: {error}") from error


def _pass_on(outcome: Future[Any], sent: Any) -> None:
    """Complete a standard future from one of Dask's."""
    from distributed import KilledWorker

    if not outcome.set_running_or_notify_cancel():
        return
    try:
        outcome.set_result(pickle.loads(sent.result()))
    except KilledWorker:
        outcome.set_result(WorkerError("each worker that tried it died; memory may have run out"))
    except Exception as error:
        outcome.set_result(WorkerError(f"the cluster could not run it: {error}"))
