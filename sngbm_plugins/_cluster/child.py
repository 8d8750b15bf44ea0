"""The process that trains for one Dask worker: work on standard input, outcome on output."""

import os
import pickle
import sys
import threading
import time

import psutil

from .worker import joined, train_shard


def _end_with(parent: psutil.Process) -> None:
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with, args=[psutil.Process(int(sys.argv[1]))], daemon=True).start()
    reply = os.fdopen(os.dup(1), "wb")
    # The backends log to standard output, which must carry the outcome alone.
    os.dup2(2, 1)
    outcome: object
    try:
        job, (train, *evals), threads, tracker_args, rank, host = pickle.load(sys.stdin.buffer)
        with joined(tracker_args, rank, job.workers, host) as workers:
            outcome = train_shard(job, train, evals, threads, workers)
    except Exception as error:
        outcome = error
    pickle.dump(outcome, reply)
    reply.flush()
    # After an error, the backends' own clean-up would wait for peers.
    os._exit(0)


if __name__ == "__main__":
    main()
