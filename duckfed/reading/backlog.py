"""What one part of a read has produced and DuckDB has not yet taken."""

from __future__ import annotations

import os
import tempfile
from collections import deque
from typing import IO, Any, NamedTuple

import pyarrow as pa

MEMORY_BYTES = 24 << 20


class _OnDisk(NamedTuple):
    offset: int
    length: int


class Backlog:
    """A queue that holds MEMORY_BYTES of record batches in memory, and any more in a temporary file."""

    def __init__(self) -> None:
        self.is_complete = False
        self.was_written = False
        self._items: deque[tuple[Any, int]] = deque()
        self._bytes = 0
        self._file: IO[bytes] | None = None

    def __bool__(self) -> bool:
        return bool(self._items)

    @property
    def is_full(self) -> bool:
        return self._bytes >= MEMORY_BYTES

    def put(self, item: Any) -> None:
        self.was_written = True
        size = item.get_total_buffer_size() if isinstance(item, pa.RecordBatch) else 0
        if self.is_full:
            item, size = self._write(item), 0
        self._items.append((item, size))
        self._bytes += size

    def take(self) -> Any:
        item, size = self._items.popleft()
        self._bytes -= size
        if isinstance(item, _OnDisk):
            assert self._file
            self._file.seek(item.offset)
            return pa.ipc.open_stream(self._file.read(item.length)).read_next_batch()
        return item

    def close(self) -> None:
        self._items.clear()
        if self._file:
            self._file.close()

    def _write(self, batch: pa.RecordBatch) -> _OnDisk:
        self._file = self._file or tempfile.TemporaryFile(prefix="duckfed-")  # noqa: SIM115
        offset = self._file.seek(0, os.SEEK_END)
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        return _OnDisk(offset, self._file.tell() - offset)
