"""Grow independent trees at the same time, each booster always on the same thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from .._backends.config import Config, thread_count
from .._backends.protocol import Binned
from .._collective import Collective


def lane_count(binned: Binned, config: Config, boosters: int, workers: Collective) -> int:
    """How many of the first parameter's boosters grow at once, each with its share of threads."""
    on_cpu = config.params.get("device", config.params.get("device_type", "cpu")) == "cpu"
    # A cluster's collective calls must come from one thread, in one order.
    if workers.size > 1 or not (binned.concurrent and on_cpu):
        return 1
    threads = thread_count(config.threads)
    # Every lane gets as many threads, and none is left idle.
    return max(count for count in range(1, boosters + 1) if threads % count == 0)


class Lanes:
    """XGBoost's prediction cache is per thread, so a booster that moves reads wrong values."""

    def __init__(self, count: int) -> None:
        self._threads = [ThreadPoolExecutor(1) for _ in range(count - 1)]
        self._calls = 0

    def assign(self, costs: Sequence[float]) -> list[int]:
        """A lane for each of some jobs that run together, so that the lanes' loads are even."""
        loads, lanes = [0.0] * (len(self._threads) + 1), [0] * len(costs)
        for job in sorted(range(len(costs)), key=lambda job: -costs[job]):
            lanes[job] = loads.index(min(loads))
            loads[lanes[job]] += costs[job]
        return lanes

    def run(self, jobs: Sequence[tuple[int, Callable[[], None]]]) -> None:
        """Run each job on its lane. Lane 0 is the caller's thread."""
        futures, mine = [], []
        for lane, job in jobs:
            if lane == 0:
                mine.append(job)
                continue
            futures.append(self._threads[lane - 1].submit(job))
            if not self._calls:
                # A shared matrix may build its index on first use, so first use is in turn.
                wait(futures)
        self._calls += 1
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
