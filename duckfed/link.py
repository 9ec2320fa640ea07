"""How far away a source is, as its own replies have shown."""

from __future__ import annotations

from collections import deque

#: 1 Gbit/s, until a large read shows otherwise.
_ASSUMED_SPEED = 125e6
#: Decoding alone can hold a read down to this, so a faster one says nothing against the link.
_LEAST_DECODED = 30e6
_TELLING_BYTES, _TELLING_SECONDS = 2_000_000, 0.2


class Link:
    """A busy source or a slow consumer only ever makes the link look worse, so the best recent figures count."""

    def __init__(self) -> None:
        self._replies: deque[float] = deque(maxlen=64)
        self._speeds: deque[float] = deque(maxlen=8)

    @property
    def latency(self) -> float:
        """The seconds of a round trip."""
        return min(self._replies.copy(), default=0.001)

    @property
    def speed(self) -> float:
        """Bytes a second."""
        return max(self._speeds.copy(), default=_ASSUMED_SPEED)

    def observe(self, seconds: float, size: int = 0, *, is_plain_read: bool = False) -> None:
        # A long wait for a quick reply is the link; a long wait for any other is the source at work.
        if seconds < self.latency * 10 or not self._replies:
            self._replies.append(seconds)
        speed = size / max(seconds - self.latency, seconds / 2)
        is_telling = size >= _TELLING_BYTES or (size >= _TELLING_BYTES / 20 and seconds > _TELLING_SECONDS)
        if is_telling and (is_plain_read or speed > self.speed):
            self._speeds.append(speed if speed < _LEAST_DECODED else max(speed, _ASSUMED_SPEED))
