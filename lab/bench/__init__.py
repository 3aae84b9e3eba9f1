"""`make bench`: each figure beside its baseline, in one run."""

from collections.abc import Iterator

Row = tuple[str, str, str]  # what was measured, the charm's figure, and the baseline's
Rows = Iterator[Row]
