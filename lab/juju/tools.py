"""The hook tools, answered from the application's state while one hook runs."""

import contextlib
import json
import re
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from lab.juju.state import Bag, Relation, State, Status, Unit


class RefusedError(Exception):
    """The tool fails, with this on its standard error."""


class Tools:
    """Each `do_` method is a tool. It gets the words that are not flags, and returns the output."""

    def __init__(
        self,
        state: State,
        unit: Unit,
        parameters: dict[str, Any],
        fails: Callable[[list[str]], bool],
    ) -> None:
        self._fails = fails
        self.state, self.unit, self.parameters = state, unit, parameters
        self.pending: dict[tuple[int, str], Bag] = {}  # kept only if the hook succeeds
        self.results: dict[str, str] = {}
        self.failure: str | None = None
        self.calls: list[str] = []
        self.token = secrets.token_hex(16)
        self._flags: dict[str, str] = {}
        self._input = ""

    @classmethod
    def names(cls) -> list[str]:
        return [name[3:].replace("_", "-") for name in dir(cls) if name.startswith("do_")]

    def call(self, text: str, tool: str, *arguments: str) -> str:
        self.calls.append(tool)
        if self._fails([tool, *arguments]):
            raise RefusedError("the lab was told to fail this")
        self._input, self._flags = text, {}
        words: list[str] = []
        rest = iter(arguments)
        for word in rest:
            if word == "--":
                words += rest
            elif word in ("-r", "--log-level", "--label", "--file"):
                self._flags[word] = next(rest)
            elif word.startswith("--"):
                name, _, value = word.partition("=")
                self._flags[name] = value.lower() or "true"
            else:
                words.append(word)
        return json.dumps(getattr(self, f"do_{tool.replace('-', '_')}")(*words))

    @contextlib.contextmanager
    def listening(self) -> Iterator[int]:
        def answer(link: socket.socket) -> None:
            data = b""
            while len(fields := data.split(b"\0")[:-1]) < 2 or len(fields) < int(fields[1]) + 2:
                if not (more := link.recv(1 << 20)):
                    return
                data += more
            if fields[0].decode() == self.token:
                try:
                    code, reply = 0, self.call(*(field.decode() for field in fields[2:])).encode()
                except RefusedError as error:
                    code, reply = 1, f"ERROR {error}".encode()
                link.sendall(b"%d %d\n%s" % (code, len(reply), reply))

        def serve() -> None:
            with contextlib.suppress(OSError):
                while True:
                    with server.accept()[0] as link:
                        answer(link)

        with socket.create_server(("127.0.0.1", 0)) as server:
            threading.Thread(target=serve, daemon=True).start()
            try:
                yield server.getsockname()[1]
            finally:
                server.shutdown(socket.SHUT_RDWR)

    def _relation(self) -> Relation:
        relation = self.state.relations.get(int(self._flags["-r"].rpartition(":")[2]))
        if relation and self.unit.name not in relation.left_by:
            return relation
        raise RefusedError("relation not found")

    def _as_leader(self) -> None:
        if not self.do_is_leader():
            raise RefusedError("permission denied: this unit is not the leader")

    def do_is_leader(self) -> bool:
        return self.state.leader == self.unit.name

    def do_config_get(self) -> dict[str, Any]:
        return self.state.config

    def do_juju_log(self, message: str) -> None:
        self.state.log.append(f"{self.unit.name} {self._flags['--log-level']} {message}")

    def do_status_set(self, level: str, message: str = "") -> None:
        if self._flags["--application"] == "true":
            self._as_leader()
            self.state.status = Status(level, message)
        else:
            self.state.log.append(f"{self.unit.name} status {level}: {message}")
            self.unit.status = Status(level, message)

    def do_status_get(self) -> dict[str, Any]:
        def described(status: Status) -> dict[str, Any]:
            return {"status": status.level, "message": status.message, "status-data": {}}

        if self._flags["--application"] != "true":
            return described(self.unit.status)
        self._as_leader()
        units = {name: described(unit.status) for name, unit in self.state.units.items()}
        return {"application-status": described(self.state.status) | {"units": units}}

    def do_application_version_set(self, version: str) -> None:
        self.state.version = version

    def do_goal_state(self) -> dict[str, Any]:
        goals = {
            name: {
                "status": "dying" if unit.dying else "active",
                "since": "2026-01-01 00:00:00Z",
            }
            for name, unit in self.state.units.items()
        }
        return {"units": goals, "relations": {}}

    def do_secret_get(self, uri: str) -> Bag:
        if uri not in self.state.secrets:
            raise RefusedError(f'secret "{uri}" not found')
        if uri in self.state.ungranted:
            raise RefusedError("permission denied")
        return self.state.secrets[uri]

    def do_relation_ids(self, endpoint: str) -> list[str]:
        relations = (r for r in self.state.relations.values() if self.unit.name not in r.left_by)
        return [f"{endpoint}:{r.id}" for r in relations if r.endpoint == endpoint]

    def do_relation_list(self) -> str | list[str]:
        relation = self._relation()
        return relation.remote if "--app" in self._flags else relation.remote_units(self.unit.name)

    def do_relation_get(self, _key: str, member: str) -> Bag:
        relation = self._relation()
        member = member.partition("/")[0] if "--app" in self._flags else member
        if member == self.state.name != relation.remote:
            self._as_leader()
        return self.pending.get((relation.id, member), relation.bags.get(member, {}))

    def do_relation_set(self) -> None:
        member = self.unit.name
        if "--app" in self._flags:
            self._as_leader()
            member = self.state.name
        try:  # as YAML, which has no surrogate pairs
            bag = self.do_relation_get("-", member) | yaml.load(self._input, yaml.CSafeLoader)
        except yaml.YAMLError as error:
            raise RefusedError(f"yaml: {error}") from None
        self.pending[self._relation().id, member] = {k: v for k, v in bag.items() if v}

    def do_action_get(self) -> dict[str, Any]:
        return self.parameters

    def do_action_set(self, *pairs: str) -> None:
        results = dict(pair.split("=", 1) for pair in pairs)
        if bad := [
            key for key in results if not re.fullmatch("[a-z0-9]([a-z0-9-]*[a-z0-9])?", key)
        ]:
            raise RefusedError(f"key {bad[0]} must start and end with lowercase alphanumeric")
        self.results |= results

    def do_action_fail(self, message: str = "") -> None:
        self.failure = message

    def do_action_log(self, message: str) -> None:
        self.state.log.append(f"{self.unit.name} action {message}")
