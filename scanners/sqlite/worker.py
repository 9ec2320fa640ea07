"""The child process that holds one SQLite connection. It is run as a script, and imports little so as to start fast.

ADBC carries its own copy of SQLite. Two copies in one process do not see each other's file locks, and either drops
the other's when it closes the file, which can corrupt a database that the user's program has open. A process can also
be killed, which is the only way to stop an ADBC query.

A request is a line of JSON: the SQL and the rows in a batch. The reply is `batch` lines, each followed by an Arrow
stream and answered with `more` or `stop`, and then a line of JSON: null, or the error.
"""

import json
import sys


def serve(uri: str) -> None:
    import adbc_driver_manager as adbc
    import adbc_driver_sqlite
    import nanoarrow
    from nanoarrow.ipc import StreamWriter

    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    connection = None
    while request := requests.readline():
        sql, batch_rows = json.loads(request)
        failure = None
        try:
            connection = connection or adbc.AdbcConnection(adbc_driver_sqlite.connect(uri))
            with adbc.AdbcStatement(connection) as statement:
                statement.set_options(**{"adbc.sqlite.query.batch_rows": str(batch_rows)})
                statement.set_sql_query(sql)
                with nanoarrow.c_array_stream(statement.execute_query()[0]) as batches:
                    for batch in filter(len, batches):
                        replies.write(b"batch\n")
                        with StreamWriter.from_writable(replies) as writer:
                            writer.write_array(batch)
                        replies.flush()
                        if requests.readline() != b"more\n":
                            break
        except (adbc.Error, RuntimeError) as error:
            failure = str(error)
        replies.write(json.dumps(failure).encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    sys.path[:] = json.loads(sys.argv[2])
    serve(sys.argv[1])
