"""What a worker does with one task, be it a local process or part of a cluster."""

import pickle
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
from filelock import FileLock
from numba.core import event

from register.engine import engine_threads
from register.errors import RegisterError


class WorkerError(RegisterError):
    """A task that killed its workers, or a cluster that cannot be used."""


def packed(function: Callable[[Any], Any], item: Any) -> bytes:
    """Pickle a task. What a script or notebook defines goes by value: workers cannot import it."""
    return cloudpickle.dumps((function, item))


def perform(task: bytes, pool_name: str) -> bytes:
    """Run a packed task on one thread, and pickle its result or its exception."""
    try:
        with engine_threads(1), event.install_listener("numba:compiler_lock", _Turns(pool_name)):
            function, item = pickle.loads(task)
            return cloudpickle.dumps(function(item))
    except Exception as error:
        error.add_note(f"In a worker: {traceback.format_exc()}")
        return cloudpickle.dumps(error)


def lock_path(pool_name: str) -> Path:
    return Path(tempfile.gettempdir(), f"register-{pool_name}.lock")


class _Turns(event.Listener):
    """Extends Numba's compiler lock to a machine's workers: one compiles, and the others load."""

    def __init__(self, pool_name: str) -> None:
        self.lock = FileLock(lock_path(pool_name), is_singleton=True)

    def on_start(self, _: Any) -> None:
        self.lock.acquire(poll_interval=0.005)

    def on_end(self, _: Any) -> None:
        self.lock.release()
