"""Save and load through DataFrames alone, so that it works on Spark Connect and any file system."""

import json
import time
from typing import Any

from pyspark.ml.util import DefaultParamsReader, MLReadable, MLReader, MLWritable, MLWriter

from .task import chunks


class Persistent(MLReadable[Any], MLWritable):
    """Writes Spark's usual metadata, which Pipeline and CrossValidator read, and any model."""

    model_bytes: bytes | None = None

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Any]:
        return _Reader(cls)


class _Writer(MLWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: str) -> None:
        instance, spark = self._instance, self.sparkSession
        mode = "overwrite" if self.shouldOverwrite else "errorifexists"
        metadata = {
            "class": f"{type(instance).__module__}.{type(instance).__name__}",
            "timestamp": int(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": instance.uid,
            "paramMap": {
                p.name: instance.getOrDefault(p) for p in instance.params if instance.isSet(p)
            },
            "defaultParamMap": {},
            "hasModel": instance.model_bytes is not None,
        }
        text = spark.createDataFrame([(json.dumps(metadata),)], "value string")
        text.coalesce(1).write.mode(mode).text(f"{path}/metadata")
        if instance.model_bytes is not None:
            rows = list(enumerate(map(bytearray, chunks(instance.model_bytes))))
            model = spark.createDataFrame(rows, "position int, model binary")
            model.coalesce(1).write.mode(mode).parquet(f"{path}/model")


class _Reader(MLReader[Any]):
    def __init__(self, cls: Any) -> None:
        super().__init__()
        self._class = cls

    def load(self, path: str) -> Any:
        spark = self.sparkSession
        metadata = json.loads(spark.read.text(f"{path}/metadata").collect()[0][0])
        if metadata["class"].rsplit(".", 1)[-1] != self._class.__name__:
            raise ValueError(f"{path} holds a {metadata['class']}, not a {self._class.__name__}.")
        instance = self._class()._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(instance, metadata)
        if metadata["hasModel"]:
            instance.model_bytes = join_chunks(spark.read.parquet(f"{path}/model").collect())
            instance.to_local()
        return instance


def join_chunks(rows: list[Any]) -> bytes:
    return b"".join(bytes(row.model) for row in sorted(rows, key=lambda row: row.position))
