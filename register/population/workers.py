"""Run one function over many items: in this process, on local cores, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from register.engine import engine_threads, usable_cores
from register.fitting import Options
from register.population.cluster import Cluster
from register.population.processes import Processes

Item = TypeVar("Item")
Value = TypeVar("Value")


class Pool(Protocol):
    def capacity(self) -> int:
        """Return how many tasks can run at once, just now."""

    def submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Workers:
    """Whoever does the work. They last from one `map` to the next."""

    pool: Pool
    cores_here: int  # for work that is not worth sending away; 0 if all of it must go

    def map(
        self, function: Callable[[Item], Value], items: Iterable[Item]
    ) -> Iterator[tuple[int, Value | Exception]]:
        """Yield each item's index with its result or exception, in the order of finishing.

        Items are drawn only as workers come free. The function and the items may be pickled, and
        run again if a worker dies. Paths in them must be absolute, and fits must leave `threads`
        unset: it is chosen here.
        """
        rest = enumerate(items)
        first = list(islice(rest, 2))
        if self.cores_here == 1 or (self.cores_here and len(first) < 2):
            return self._here(function, chain(first, rest))
        return self._away(function, chain(first, rest))

    def _here(
        self, function: Callable[[Item], Value], items: Iterator[tuple[int, Item]]
    ) -> Iterator[tuple[int, Value | Exception]]:
        outcome: Value | Exception
        for index, item in items:
            try:
                with engine_threads(self.cores_here):
                    outcome = function(item)
            except Exception as error:
                outcome = error
            yield index, outcome

    def _away(
        self, function: Callable[[Item], Value], items: Iterator[tuple[int, Item]]
    ) -> Iterator[tuple[int, Value | Exception]]:
        pending: dict[Future[Any], int] = {}
        try:
            while True:
                # Each worker has its next task waiting, so none idles while a result is used.
                room = max(2 * self.pool.capacity() - len(pending), 0)
                for index, item in islice(items, room):
                    pending[self.pool.submit(function, item)] = index
                if not pending:
                    return
                # The timeout lets workers that have just joined a cluster be fed.
                for future in wait(pending, timeout=1, return_when=FIRST_COMPLETED).done:
                    error = future.exception()
                    outcome = error if isinstance(error, Exception) else future.result()
                    yield pending.pop(future), outcome
        finally:
            for future in pending:
                future.cancel()


def cores_for(options: Options) -> int | None:
    """Return how many local workers fits should have. One process keeps a GPU busy."""
    return 1 if options.device == "cuda" else options.threads


@contextmanager
def workers(
    threads: int | None = None, scheduler: Any = None, *, isolated: bool = False
) -> Iterator[Workers]:
    """Provide workers for the block.

    Parameters
    ----------
    threads : how many local cores to use in all, with one process on each; all by default
    scheduler : the address of a Dask scheduler, or a client of one, to use in their place
    isolated : use worker processes even for one core or one item, so that a crash is survived
    """
    cores = min(threads or usable_cores(), usable_cores())
    pool: Pool = Processes(cores) if scheduler is None else Cluster(scheduler)
    with closing(pool), engine_threads(cores):  # this process, too, keeps within them
        yield Workers(pool, cores if scheduler is None and not isolated else 0)
