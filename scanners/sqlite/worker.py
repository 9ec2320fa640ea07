"""The child process that holds one SQLite connection. It is run as a script, and imports little so as to start fast.

ADBC carries its own copy of SQLite. Two copies in one process do not see each other's file locks, and either drops
the other's when it closes the file, which can corrupt a database that the user's program has open. A process can also
be killed, which is the only way to stop an ADBC query.

A request is a line of JSON: the SQL and the rows in a batch. Each batch of the reply is a line of JSON, its rows and
the Arrow format and buffer sizes of each column, then those buffers; it is answered with `more` or `stop`. The last
line is null, or the error. A request that is only a path asks for the header of that write-ahead log index.
"""

import functools
import json
import sys
from typing import IO, Any

#: Buffers are padded to this, so that they are aligned where they land.
ALIGNMENT = 8
#: Both copies of it; see sqlite.org/walformat.html.
_WAL_INDEX_HEADER_BYTES = 96


def serve(uri: str, requests: IO[bytes], replies: IO[bytes]) -> None:
    import adbc_driver_manager as adbc
    import adbc_driver_sqlite
    import nanoarrow

    connection = None
    for request in map(json.loads, iter(requests.readline, b"")):
        if isinstance(request, str):
            _reply(_wal_index_header(request), replies)
            continue
        sql, batch_rows = request
        failure = None
        try:
            connection = connection or adbc.AdbcConnection(adbc_driver_sqlite.connect(uri))
            with adbc.AdbcStatement(connection) as statement:
                statement.set_options(**{"adbc.sqlite.query.batch_rows": str(batch_rows)})
                statement.set_sql_query(sql)
                with nanoarrow.c_array_stream(statement.execute_query()[0]) as batches:
                    for batch in filter(len, batches):
                        _send_batch(batch, replies)
                        if requests.readline() != b"more\n":
                            break
        except (adbc.Error, RuntimeError) as error:
            failure = str(error)
        _reply(failure, replies)


def _reply(value: str | None, replies: IO[bytes]) -> None:
    replies.write(json.dumps(value).encode() + b"\n")
    replies.flush()


@functools.cache
def _never_closed(path: str) -> IO[bytes]:
    """Closing it would drop SQLite's locks on it."""
    return open(path, "rb", buffering=0)


def _wal_index_header(path: str) -> str | None:
    try:
        index = _never_closed(path)
        index.seek(0)
        return index.read(_WAL_INDEX_HEADER_BYTES).hex() or None
    except OSError:
        return None


def _send_batch(batch: Any, replies: IO[bytes]) -> None:
    # Arrow's own stream format would copy every byte twice more.
    columns = [(column.schema.format, list(column.view().buffers)) for column in batch.children]
    layout = [(kind, [buffer.size_bytes for buffer in buffers]) for kind, buffers in columns]
    replies.write(json.dumps([len(batch), layout]).encode() + b"\n")
    for _, buffers in columns:
        for buffer in buffers:
            if buffer.size_bytes:
                replies.write(buffer)
                replies.write(bytes(-buffer.size_bytes % ALIGNMENT))
    replies.flush()


if __name__ == "__main__":
    sys.path[:] = json.loads(sys.argv[2])
    serve(sys.argv[1], sys.stdin.buffer, sys.stdout.buffer)
