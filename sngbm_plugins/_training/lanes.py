"""Grow independent trees at the same time, each booster always on the same thread."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from .._backends.config import Config, thread_count
from .._backends.protocol import Binned
from .._collective import Collective

# With fewer cells than this for each core, more threads do not speed up one booster.
LANE_CELLS = 100_000


def lane_count(
    binned: Binned, config: Config, boosters: int, cells: int, workers: Collective
) -> int:
    """How many of the first parameter's boosters grow at once, each with its share of threads."""
    on_cpu = config.params.get("device", config.params.get("device_type", "cpu")) == "cpu"
    # A cluster's collective calls must come from one thread, in one order.
    if workers.size > 1 or not (binned.concurrent and on_cpu):
        return 1
    threads = thread_count(config.threads)
    # On more data, a lane count that leaves a thread or a lane idle costs more than it gains.
    return min(threads, boosters) if cells < LANE_CELLS * threads else math.gcd(threads, boosters)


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
