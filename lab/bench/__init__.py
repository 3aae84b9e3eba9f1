"""`make bench`: each figure beside its baseline and its target, in one run."""

from collections.abc import Iterator
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: str
    beside: str
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        verdict = self.target and f"{self.target}: {'met' if self.met else '**missed**'}"
        return f"| {self.what} | {self.ours} | {self.beside} | {verdict} |"


Rows = Iterator[Row]
