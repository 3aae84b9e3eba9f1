"""Bound any work in time."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import NoReturn


class OutOfTimeError(Exception):
    pass


@contextlib.contextmanager
def alarm(seconds: float) -> Iterator[None]:
    """Raise `OutOfTimeError` in the main thread once the time is up.

    Socket time-outs cover neither a name lookup nor a trickle of bytes.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> NoReturn:
        raise OutOfTimeError(f"no reply in {seconds:.0f} s")

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
