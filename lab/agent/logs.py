"""A container's log, and that of its run before, with the time of each line."""

import shutil
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO


class Log:
    def __init__(self, path: Path) -> None:
        self._current, self._previous = path, path.with_suffix(".previous")

    def record(self, output: IO[bytes]) -> None:
        """Keep what one run of the container writes, until it ends."""
        self._current.parent.mkdir(exist_ok=True)
        with output, self._current.open("wb", buffering=0) as file:
            for line in output:
                file.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z ".encode() + line)
        shutil.copy(self._current, self._previous)

    def read(self, options: Mapping[str, str]) -> bytes | None:
        """Return the part that the options of a `log` request ask for, if there is such a log."""
        path = self._previous if options.get("previous") == "true" else self._current
        if not path.exists():
            return None
        lines = path.read_bytes().split(b"\n")[:-1][-int(options.get("tailLines", 0)) :]
        if seconds := int(options.get("sinceSeconds", 0)):
            since = f"{datetime.now(UTC) - timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}".encode()
            lines = [line for line in lines if line >= since]
        if options.get("timestamps") != "true":
            lines = [line.partition(b" ")[2] for line in lines]
        return b"".join(line + b"\n" for line in lines)[: int(options.get("limitBytes", 1 << 40))]
