"""When a stream from a server is cut into a batch, and how long a cancel request may take."""

#: Batches start small, so that a LIMIT returns at once.
FIRST_BATCH_BYTES = 64 << 10
_MAX_BATCH_BYTES = 4 << 20
#: Rows that come slowly are handed on after this long, however few.
BATCH_SECONDS = 0.1
CANCEL_SECONDS = 2.0


def next_batch_bytes(last: int) -> int:
    return min(last * 4, _MAX_BATCH_BYTES)
