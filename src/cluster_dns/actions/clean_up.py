"""Remove what an action has made, whatever ends it."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def afterwards(clean_up: Callable[[], None]) -> Iterator[None]:
    """Call `clean_up` when the block ends, and again if a signal cuts that call short."""
    try:
        yield
    finally:
        try:
            clean_up()
        except SystemExit:
            clean_up()
            raise
