"""Arrow arrays over NumPy's, and back. `pa.array` and `to_numpy` would import pandas, where it is installed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def from_numpy(arrow_type: pa.DataType, values: NDArray[Any], nulls: Mask | None = None) -> pa.Array:
    data = _bitmap(values) if pa.types.is_boolean(arrow_type) else pa.py_buffer(values.view(np.uint8))
    return pa.Array.from_buffers(arrow_type, len(values), [None if nulls is None else _bitmap(~nulls), data])


def binary_from_numpy(offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def to_numpy(values: pa.Array, dtype: str, extra: int = 0) -> NDArray[Any]:
    """The array's values, which are arbitrary under a NULL; or with `extra=1`, its offsets."""
    return np.frombuffer(values.buffers()[1], dtype, len(values) + extra, np.dtype(dtype).itemsize * values.offset)


def null_mask(values: pa.Array) -> Mask | None:
    if not values.null_count:
        return None
    valid = np.unpackbits(np.frombuffer(values.buffers()[0], np.uint8), bitorder="little")
    return np.equal(valid[values.offset : values.offset + len(values)], 0)


def _bitmap(bits: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(bits, bitorder="little"))
