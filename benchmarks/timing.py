"""Time rivals in one run, taking turns, so that a busy machine slows all of them alike."""

import time


def best_seconds(*rivals, rounds=7, warm=True):
    """Return each function's shortest time, after one call that compiles and warms caches."""
    best = [float("inf")] * len(rivals)
    for rival in rivals if warm else ():
        rival()
    for _ in range(rounds):
        for index, rival in enumerate(rivals):
            start = time.perf_counter()
            rival()
            best[index] = min(best[index], time.perf_counter() - start)
    return best
