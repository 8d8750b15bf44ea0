"""LightGBM's own network, shared by all the boosters of one worker."""

import socket
from typing import Any

import lightgbm as lgb
import numpy as np

from ..._collective import Collective
from ..config import Config

TIMEOUT_MINUTES = 10


class Network:
    def __init__(self, config: Config, workers: Collective) -> None:
        self._workers = workers
        self._first: lgb.Booster | None = None
        self._timeout = config.params.get("time_out", TIMEOUT_MINUTES)
        first_port = config.params.get("local_listen_port")
        self._wanted_port = int(first_port) + workers.rank if first_port else 0

    def booster(self, params: dict[str, Any], dataset: lgb.Dataset) -> lgb.Booster:
        """Every booster must be told of the network, or workers silently grow different trees."""
        voting = str(params.get("tree_learner", "data")).startswith("voting")
        params = params | {
            "tree_learner": "voting" if voting else "data",
            "num_machines": self._workers.size,
            "pre_partition": True,
        }
        if self._first is not None:
            return lgb.Booster(params, dataset)
        # The network dies with the booster that opened it, so that one is kept.
        self._first = lgb.Booster(params | self._meet(), dataset)
        return self._first

    def _meet(self) -> dict[str, Any]:
        # The port stays reserved until the last moment: LightGBM aborts if it has been taken.
        with socket.socket() as reserved:
            reserved.bind((self._workers.host, self._wanted_port))
            host, port = reserved.getsockname()
            mine = np.array([[*socket.inet_aton(host), port]])
            peers = self._workers.gather(mine).astype(int).tolist()
        machines = ",".join("{}.{}.{}.{}:{}".format(*peer) for peer in peers)
        return {"machines": machines, "local_listen_port": port, "time_out": self._timeout}

    def close(self) -> None:
        if self._first is not None:
            self._first.free_network()
