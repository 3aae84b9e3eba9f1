"""Bound any work in time."""

import contextlib
import signal
from collections.abc import Iterator
from typing import NoReturn


class OutOfTimeError(Exception):
    pass


@contextlib.contextmanager
def alarm(seconds: float) -> Iterator[None]:
    """Socket time-outs cover neither a name lookup, a credential plugin nor a trickle of bytes."""

    def ring(*_: object) -> NoReturn:
        raise OutOfTimeError(f"no reply in {seconds:.0f} s")

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
