"""Share ranges of rows among threads.

Numba's own `parallel=True` dies after a fork, or aborts when two threads call it, depending on
its threading layer. Serial kernels that release the GIL, on a plain pool, do neither.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import torch

PAIRS_PER_THREAD = 400_000  # less work than this is done before another thread has woken up


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="register")


_pool = _new_pool()


def _recover_from_fork() -> None:
    global _pool
    _pool = _new_pool()
    # The child inherits torch's OpenMP team without its threads, and would wait for them for ever.
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_from_fork)


def over_rows(work: Callable[[int, int], None], rows: int, columns: int) -> None:
    """Call `work(start, stop)` on ranges that cover the rows, on up to torch's count of threads."""
    count = min(torch.get_num_threads(), rows * columns // PAIRS_PER_THREAD)
    if count < 2:
        return work(0, rows)
    mine, *others = pairwise(rows * k // count for k in range(count + 1))
    pending = [_pool.submit(work, *bounds) for bounds in others]
    work(*mine)
    for future in pending:
        future.result()
