"""Choosing a type for a decimal column that declares no precision."""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa

from duckfed.reading.convert import digits_needed
from duckfed.scanner import UNSIZED_DECIMAL

SAMPLE_ROWS = 10_000
_SPARE_PLACES = 4


class Digits(NamedTuple):
    """What the values seen so far need."""

    whole: int = 0
    scale: int = 0

    def including(self, numerals: pa.Array) -> Digits:
        while pa.types.is_list(numerals.type):
            numerals = numerals.flatten()
        whole, scale = digits_needed(numerals)
        return Digits(max(self.whole, whole), max(self.scale, scale))

    @property
    def fit_a_decimal(self) -> bool:
        return self.whole + self.scale <= 38

    def size(self, unsized: pa.DataType) -> pa.DataType:
        if pa.types.is_list(unsized):
            return pa.list_(self.size(unsized.value_type))
        if not self.fit_a_decimal:
            return pa.float64()
        return pa.decimal128(38, self.scale + min(_SPARE_PLACES, (38 - self.whole - self.scale) // 2))


def is_unsized(arrow_type: pa.DataType) -> bool:
    return is_unsized(arrow_type.value_type) if pa.types.is_list(arrow_type) else bool(arrow_type == UNSIZED_DECIMAL)
