"""Share ranges of rows among threads.

Numba's own `parallel=True` dies after a fork, or aborts when two threads call it, depending on
its threading layer. Serial kernels that release the GIL, on a plain pool, do neither.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from register.engine.lanes import LANES

T = TypeVar("T")

PAIRS_PER_THREAD = 10**6  # less work than this is done about as soon as another thread has woken


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="register")


_pool = _new_pool()
_asked = ContextVar("asked", default=0)  # the count of threads, where it is not torch's
_lent: list[int] = []  # the user's count of threads, once for each open `engine_threads`
_held = ExitStack()  # NumPy's limit, until the last of those closes
_lock = threading.Lock()


def _recover_from_fork() -> None:
    global _pool, _lock
    _pool, _lock = _new_pool(), threading.Lock()
    _lent[:] = [1] * len(_lent)
    # The child inherits torch's OpenMP team without its threads, and would wait for them for ever.
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_from_fork)


def over_rows(work: Callable[[int, int], None], rows: int, columns: int) -> None:
    """Call `work(start, stop)` on ranges that cover the rows, on up to torch's count of threads."""
    count = min(_count(), rows * columns // PAIRS_PER_THREAD)
    if count < 2:
        return work(0, rows)
    # Ranges start on whole tiles, so that the same pairs are skipped for any count of threads.
    starts = [rows * k // count // LANES * LANES for k in range(count)]
    side_by_side(*(partial(work, *bounds) for bounds in pairwise([*starts, rows])))


def side_by_side(*tasks: Callable[[], T]) -> list[T]:
    """Return each task's result. They run at once, if threads are allowed and not yet shared."""
    if _count() < 2:
        return [task() for task in tasks]
    pending = [_pool.submit(_alone, task) for task in tasks[1:]]
    return [_alone(tasks[0]), *(future.result() for future in pending)]


def _alone(task: Callable[[], T]) -> T:
    """Keep a task to its own thread: were it to wait for the pool, that could fill up and stall."""
    token = _asked.set(1)
    try:
        return task()
    finally:
        _asked.reset(token)


@contextmanager
def engine_threads(count: int | None = None) -> Iterator[None]:
    """Within the block, give the engine `count` threads or else torch's; torch and NumPy get one.

    On the small arrays between reductions, their threads cost more than they gain, and then
    spin on the cores that the engine wants.
    """
    with _lock:  # a thread that starts during another's block would take one for the user's choice
        _lent.append(chosen := _lent[0] if _lent else torch.get_num_threads())
        before = torch.get_num_threads() if _asked.get() else chosen  # an outer block keeps its one
        torch.set_num_threads(1)
        if len(_lent) == 1:
            _held.enter_context(_blas().limit(limits=1))
    token = _asked.set(count or _asked.get() or chosen)
    try:
        yield
    finally:
        _asked.reset(token)
        with _lock:
            torch.set_num_threads(before)
            _lent.pop()
            if not _lent:
                _held.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _count() -> int:
    wanted = _asked.get() or max(_lent, default=0) or torch.get_num_threads()
    return wanted if wanted == 1 else min(wanted, usable_cores())


def usable_cores() -> int:
    """Return how many cores this process may run on, which a scheduler may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
