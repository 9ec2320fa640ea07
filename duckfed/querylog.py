"""What was sent where: the rows of `duckfed_queries()`, and the `duckfed` logger."""

from __future__ import annotations

import datetime
import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Sequence

import duckdb
import pyarrow as pa

from duckfed.engine import Predicate, ScanSource
from duckfed.scanner import Batch

log = logging.getLogger("duckfed")

KEPT_QUERIES = 10_000

_SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "source": pa.string(),
        "sql": pa.string(),
        "rows": pa.int64(),
        "bytes": pa.int64(),
        "seconds": pa.float64(),
        "parts": pa.int64(),
        "status": pa.string(),
        "started": pa.timestamp("us", "UTC"),
    }
)


class Query:
    def __init__(self, number: int, source: str, sql: str) -> None:
        self.id = number
        self.source = source
        self.sql = sql
        self.rows = 0
        self.bytes = 0
        self.parts = 0
        self.status = "running"
        self.started = datetime.datetime.now(datetime.UTC)
        self._start = time.perf_counter()
        self._end: float | None = None
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return (self._end or time.perf_counter()) - self._start

    def count(self, batch: Batch) -> None:
        with self._lock:
            # A batch with no columns is a count, which the source sent as one row.
            self.rows += batch.rows if batch.columns else 1
            self.bytes += batch.bytes_received

    def end(self, error: BaseException | None) -> None:
        self._end = time.perf_counter()
        was_stopped = isinstance(error, GeneratorExit | KeyboardInterrupt | duckdb.InterruptException)
        self.status = "done" if error is None else "stopped" if was_stopped else "failed"
        log.info(
            "%s: %s -- %s, %d rows, %d bytes, %.3f s",
            *(self.source, self.sql, self.status, self.rows, self.bytes, self.seconds),
        )


class QueryLog(ScanSource):
    def __init__(self) -> None:
        super().__init__()
        self._queries: deque[Query] = deque(maxlen=KEPT_QUERIES)
        self._numbers = itertools.count(1)

    def start(self, source: str, sql: str) -> Query:
        query = Query(next(self._numbers), source, sql)
        self._queries.append(query)
        return query

    def __arrow_c_schema__(self) -> object:
        return _SCHEMA.__arrow_c_schema__()

    def stream(self, columns: Sequence[int] | None, filters: Sequence[Predicate]) -> tuple[object, bool]:
        queries = self._queries.copy()
        values = {name: [getattr(query, name) for query in queries] for name in _SCHEMA.names}
        return pa.table(values, _SCHEMA).__arrow_c_stream__(), False
