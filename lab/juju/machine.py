"""What Juju's agent does for a machine: its lock, a hook's output, and `juju-exec`."""

import contextlib
import os
import shlex
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_CLOSES_WITHIN = 20  # seconds; Juju itself would wait for ever


class MachineLock:
    """One hook runs at a time. A command of `juju-exec` goes ahead of most that are pending."""

    def __init__(self) -> None:
        self._lock, self._commands = threading.Lock(), set[int]()

    @contextlib.contextmanager
    def in_turn(self, goes_first: bool = False) -> Iterator[None]:
        while self._commands and not goes_first:
            time.sleep(0.01)
        with self._lock:
            yield

    @contextlib.contextmanager
    def ahead(self) -> Iterator[None]:
        self._commands.add(threading.get_ident())
        with self._lock:
            self._commands.remove(threading.get_ident())
            yield


class Output:
    """A pipe for a hook to write to. The hook is over only when all its children have closed it."""

    def __init__(self, path: Path) -> None:
        self.path, self._text = path, b""
        path.unlink(missing_ok=True)
        os.mkfifo(path)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._kept_open = path.open("w")

    def _read(self) -> None:
        self._text = self.path.read_bytes()

    def finish(self) -> str:
        self._kept_open.close()
        self._reader.join(_CLOSES_WITHIN)
        if self._reader.is_alive():
            raise TimeoutError(
                "a child of the hook keeps its output open, and so the machine's lock"
            )
        return self._text.decode(errors="replace")


class JujuExec:
    """`run` gets the unit and the variables of `NAME=value ./dispatch`, and returns any error."""

    def __init__(
        self, tools: Path, run: Callable[[str, dict[str, str]], str], after: Callable[[], object]
    ) -> None:
        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                flag, unit, command, _ = self.rfile.readline().decode().split("\0")
                *settings, program = shlex.split(command)
                assert (flag, program) == ("-u", "./dispatch"), "the lab runs nothing else"
                error = run(unit, dict(each.split("=", 1) for each in settings))
                with contextlib.suppress(OSError):  # the caller may have been killed
                    self.wfile.write(f"{int(bool(error))}\n{error}".encode())
                    self.connection.shutdown(socket.SHUT_WR)
                after()

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        (tools / "juju-exec").symlink_to(Path(__file__).with_name("juju_exec"))
        (tools / "juju-exec.port").write_text(str(self._server.server_address[1]))
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
