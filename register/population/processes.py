"""Workers on this machine: plain child processes, spoken to over pipes.

`multiprocessing` would run the user's script again in each child, or else fork, which is unsafe
with threads and CUDA; and its pools give up every task when one worker dies.
"""

import os
import pickle
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue, SimpleQueue
from typing import Any, BinaryIO

from register.population.task import WorkerError, lock_path, packed, perform

ATTEMPTS = 2  # a worker may be killed from outside, but a task that kills two is to blame
ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "VECLIB_MAXIMUM", "VTK_SMP_MAX")
}
# Ctrl-C is the parent's business. The pipes move off the standard streams, which libraries use.
# Importing torch makes a million lasting objects, which the collector would rescan.
_START = """
import gc, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
gc.set_threshold(200_000)
from register.population.processes import serve
gc.freeze()
serve(requests, replies, sys.argv[1])
"""


class Processes:
    """Up to `count` workers, each started when first needed and replaced if it dies."""

    def __init__(self, count: int) -> None:
        self._name = secrets.token_hex(8)
        self._all = [_Worker(self._name) for _ in range(count)]
        self._idle: LifoQueue[_Worker] = LifoQueue()  # last in, so that started ones are preferred
        for worker in self._all:
            self._idle.put(worker)
        self._waiters = ThreadPoolExecutor(count, thread_name_prefix="register-worker")

    def capacity(self) -> int:
        return len(self._all)

    def submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        return self._waiters.submit(self._run, packed(function, item))

    def close(self) -> None:
        for worker in self._all:
            worker.dismiss()
        self._waiters.shutdown(cancel_futures=True)
        for worker in self._all:
            worker.stop()
        lock_path(self._name).unlink(missing_ok=True)

    def _run(self, task: bytes) -> Any:
        worker = self._idle.get()
        try:
            return pickle.loads(worker.ask(task))
        finally:
            self._idle.put(worker)


class _Worker:
    def __init__(self, pool_name: str) -> None:
        self._command = [sys.executable, "-P", "-c", _START, pool_name]
        self._process: subprocess.Popen[bytes] | None = None
        self._dismissed = False
        self._lock = threading.Lock()  # so that no process starts just after the dismissal

    def ask(self, task: bytes) -> bytes:
        for _ in range(ATTEMPTS):
            process = self._running()
            assert process.stdin and process.stdout
            try:
                pickle.dump(task, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.stop()
        status = process.returncode
        cause = f"signal {-status}" if status < 0 else f"exit status {status}"
        raise WorkerError(f"each worker that tried it died ({cause}); memory may have run out")

    def dismiss(self) -> None:
        """Interrupt `ask` from another thread, for good."""
        with self._lock:
            self._dismissed = True
            if self._process:
                self._process.kill()

    def stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # leaving closes the pipes, and waits
                process.kill()
            process.wait()

    def _running(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._dismissed:
                raise WorkerError("the workers have been stopped")
            if not self._process:
                env = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
                self._process = subprocess.Popen(
                    self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
                )
            return self._process


def serve(requests: BinaryIO, replies: BinaryIO, pool_name: str) -> None:
    """Be a worker. Once the parent has gone, exit at once, even in the middle of a task."""
    tasks: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                tasks.put(pickle.load(requests))
        finally:
            with suppress(OSError):
                lock_path(pool_name).unlink()
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            pickle.dump(perform(tasks.get(), pool_name), replies)
            replies.flush()
    os._exit(0)
