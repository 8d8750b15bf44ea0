"""Grow independent trees at the same time, each booster always on the same thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait


class Lanes:
    """XGBoost's prediction cache is per thread, so a booster that moves reads wrong values."""

    def __init__(self, count: int) -> None:
        self._threads = [ThreadPoolExecutor(1) for _ in range(count - 1)]
        self._started = False

    def run(self, jobs: Sequence[tuple[int, Callable[[], None]]]) -> None:
        """Run each job on the lane of its number. Lane 0 is the caller's thread."""
        futures, mine = [], []
        for number, job in jobs:
            lane = number % (len(self._threads) + 1)
            if lane == 0:
                mine.append(job)
                continue
            futures.append(self._threads[lane - 1].submit(job))
            if not self._started:
                # A shared matrix may build its index on first use, so first use is in turn.
                wait(futures)
        self._started = True
        try:
            for job in mine:
                job()
        finally:
            wait(futures)
        for future in futures:
            future.result()

    def close(self) -> None:
        for thread in self._threads:
            thread.shutdown(cancel_futures=True)
