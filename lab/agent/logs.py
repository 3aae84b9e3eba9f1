"""A container's log, and that of its run before, with the time of each line."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO

ROTATED_AT = 10 * 2**20  # bytes, as by a kubelet's default


def _wanted(lines: list[bytes], options: Mapping[str, str]) -> bytes:
    since = datetime.fromisoformat(options["sinceTime"]) if "sinceTime" in options else None
    if seconds := int(options.get("sinceSeconds", 0)):
        since = datetime.now(UTC) - timedelta(seconds=seconds)
    if since:
        first = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%S}".encode()
        lines = [line for line in lines if line >= first]
    if options.get("timestamps") != "true":
        lines = [line.partition(b" ")[2] for line in lines]
    return b"".join(line + b"\n" for line in lines)


class Log:
    def __init__(self, path: Path) -> None:
        self._current, self._previous = path, path.with_suffix(".previous")

    def record(self, output: IO[bytes]) -> None:
        """Keep what one run of the container writes, until it ends. What is rotated is lost."""
        self._current.parent.mkdir(exist_ok=True)
        with output:
            is_full = True
            while is_full:
                self._current.unlink(missing_ok=True)
                with self._current.open("wb", buffering=0) as file:
                    is_full, size, rest = False, 0, b""
                    while not is_full and (chunk := os.read(output.fileno(), 65_536)):
                        *lines, rest = (rest + chunk).split(b"\n")
                        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z ".encode()
                        size += file.write(b"".join(now + line + b"\n" for line in lines))
                        is_full = size > ROTATED_AT and not rest
        shutil.copy(self._current, self._previous)

    def read(self, options: Mapping[str, str]) -> bytes | None:
        """Return the part that the options of a `log` request ask for, if there is such a log."""
        path = self._previous if options.get("previous") == "true" else self._current
        if not path.exists():
            return None
        lines = path.read_bytes().split(b"\n")[:-1][-int(options.get("tailLines", 0)) :]
        return _wanted(lines, options)[: int(options.get("limitBytes", 1 << 40))]

    def follow(self, options: Mapping[str, str], is_wanted: Callable[[], bool]) -> Iterator[bytes]:
        """Yield the log as it grows, and go on with the next file when it is rotated."""
        while is_wanted():
            with contextlib.suppress(FileNotFoundError), self._current.open("rb") as file:
                rest, is_current = b"", True
                while is_current and is_wanted():
                    is_current = os.fstat(file.fileno()).st_nlink > 0
                    *lines, rest = (rest + file.read()).split(b"\n")
                    yield _wanted(lines, options)
                    options = {"timestamps": options.get("timestamps", "")}
                    time.sleep(0.1 if is_current else 0)
            time.sleep(0.01)
