"""Ctrl-C for a scan that is waiting on a source.

Python runs signal handlers on the main thread, which is then inside DuckDB waiting for that scan. Only the wake-up
descriptor tells of the signal at once.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import socket
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from duckfed.reading.scope import Scope

T = TypeVar("T")


class _Watcher:
    def __init__(self) -> None:
        self.on_interrupt: Callable[[], None] | None = None
        #: Whoever had the descriptor, such as asyncio, must still hear of every signal.
        self.displaced = -1
        self._reader, self.writer = socket.socketpair()
        self.writer.setblocking(False)
        threading.Thread(target=self._watch, name="duckfed-ctrl-c", daemon=True).start()

    def _watch(self) -> None:
        while numbers := self._reader.recv(64):
            if signal.SIGINT in numbers and (on_interrupt := self.on_interrupt):
                on_interrupt()
            with contextlib.suppress(OSError):
                os.write(self.displaced, numbers)


@functools.cache
def _watcher(process_id: int) -> _Watcher:
    return _Watcher()


def watching(call: Callable[[], T], scope: Scope, interrupt: Callable[[], None]) -> T:
    """`call()`, which a Ctrl-C ends with KeyboardInterrupt. `interrupt` stops DuckDB's own work."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return call()
    was_pressed = False

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal was_pressed
        # Raised inside a scan's clean-up, it would be lost and leave that undone. A second Ctrl-C is not put off.
        if was_pressed or not scope.has_scans:
            raise KeyboardInterrupt
        was_pressed = True
        interrupt()

    watcher = _watcher(os.getpid())
    displaced = watcher.displaced = signal.set_wakeup_fd(watcher.writer.fileno(), warn_on_full_buffer=False)
    try:
        watcher.on_interrupt = scope.interrupt
        signal.signal(signal.SIGINT, handle)
        return call()
    finally:
        watcher.on_interrupt = None
        signal.set_wakeup_fd(displaced)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if was_pressed:
            raise KeyboardInterrupt from None
