"""Values cut out of a buffer of wire data, a whole column at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from duckfed.reading.arrays import Mask, binary_from_numpy, from_numpy

Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]


def numbers_at(data: Bytes, positions: Positions, dtype: str) -> NDArray[Any]:
    """The value of this type that starts at each position, aligned or not."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    overlapping: NDArray[Any] = np.ndarray(count, dtype, data, strides=(1,))
    return overlapping[positions]


class Fields(NamedTuple):
    """Where one column's values lie in `data`, in ascending order."""

    data: Bytes
    starts: Positions
    ends: Positions
    nulls: Mask | None

    def as_binary(self) -> pa.Array:
        # Seen as one array whose elements are by turns a value and the gap after it, the buffer needs only a `take`.
        count = len(self.starts)
        offsets = np.empty(2 * count + 1, np.int32)
        offsets[:-1:2], offsets[1::2] = self.starts, self.ends
        offsets[-1] = self.ends[-1] if count else 0
        evens = from_numpy(pa.int32(), np.arange(0, 2 * count, 2, dtype=np.int32), self.nulls)
        return binary_from_numpy(offsets, self.data).take(evens)
