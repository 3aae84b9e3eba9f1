"""Choose some of many items, so that no part of them crowds the rest out."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def evenly(items: Sequence[T], maximum: int) -> list[T]:
    """Return at most this many items, spread from the first to the last."""
    if len(items) <= maximum:
        return list(items)
    return [items[step * (len(items) - 1) // (maximum - 1)] for step in range(maximum)]


def in_turn(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield the first item of each list, then the second of each, and so on."""
    rows = itertools.chain.from_iterable(itertools.zip_longest(*lists))
    return (item for item in rows if item is not None)
