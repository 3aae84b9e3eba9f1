"""An application in a model: each method is a Juju command, and fires the hooks that it would."""

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import yaml

from lab.cluster import until
from lab.install import ROOT
from lab.juju.machine import JujuExec, MachineLock, Output
from lab.juju.state import Bag, Relation, State, Status, Unit
from lab.juju.tools import Tools

MODEL_UUID = "5f0c8e1a-7b52-4c0e-9a55-0d6c1b7e2a10"
_TYPES = {"string": str, "secret": str, "int": int, "boolean": bool}
_PARAMETER_TYPES: dict[str, list[type]] = {
    "string": [str],
    "integer": [int],
    "number": [int, float],
    "boolean": [bool],
}
# Juju runs these ahead of a command of `juju-exec`.
_GO_FIRST = ("-relation-created", "leader-elected", "leader-settings-changed", "secret-changed")
_ids = itertools.count(1)  # Juju never gives a relation's id out twice


class HookError(Exception):
    """The hook's process failed, which puts a unit in Juju's error state."""


class UsageError(TypeError):
    """The `juju` command would refuse this, and no hook would run."""


class ActionError(Exception):
    def __init__(self, message: str, results: Mapping[str, str]) -> None:
        super().__init__(message)
        self.results = results


class Process(Protocol):
    def wait(self) -> int: ...

    def kill(self) -> None: ...


@dataclass(frozen=True)
class Hook:
    unit: str
    name: str  # empty for a command of juju-exec
    env: Mapping[str, str] = field(default_factory=dict)


class Run(NamedTuple):
    hook: Hook
    began: float
    seconds: float
    code: int


class Application:
    def __init__(
        self,
        name: str = "cluster-dns",
        charm: Path = ROOT,
        model: str = MODEL_UUID,
        env: Mapping[str, str] | None = None,
        kubeconfig: str | None = None,
        juju_exec: bool = False,
    ) -> None:
        """Set up the machine. `kubeconfig` is given as a secret, and is by default the lab's."""
        self._kubeconfig = kubeconfig
        self.tool_fails: Callable[[list[str]], bool] = lambda _: False  # given its command line
        self.charm, self.model = charm, model
        self._scratch = tempfile.TemporaryDirectory(dir=os.environ.get("LAB_STATE"))
        self.folder = Path(self._scratch.name)
        self.state = State(name, {})
        self.process: Process | None = None  # the hook that is running
        self._queue: deque[Hook] = deque()
        self._numbers = itertools.count()
        (self.folder / "tools").mkdir()
        for tool in Tools.names():
            (self.folder / "tools" / tool).symlink_to(Path(__file__).with_name("hook_tool"))
        (self.folder / "tools/systemd-run").symlink_to(Path(__file__).with_name("systemd_run"))
        self.env = {  # a hook has neither HOME nor KUBECONFIG
            "PATH": f"{self.folder / 'tools'}:{os.defpath}",
            "LANG": "C.UTF-8",
            **(env or {}),
        }
        self.running: Hook | None = None  # that process's
        self.runs: list[Run] = []
        self._machine, self._is_in_error, self._has_controller = MachineLock(), False, True
        self._juju_exec = (
            JujuExec(self.folder / "tools", self._execute, self._run_pending) if juju_exec else None
        )

    def close(self) -> None:
        """End the machine, with no hook."""
        if self._juju_exec:
            self._juju_exec.close()
        self._scratch.cleanup()

    def _execute(self, unit: str, env: dict[str, str]) -> str:
        """Run a command of `juju-exec`, and return its error. Its output goes to no log."""
        with self._machine.ahead():
            if not self._has_controller or unit not in self.state.units:
                return "ERROR dial unix run.socket: connect: connection refused"
            try:
                for hook in [each for each in self._queue.copy() if each.name.endswith(_GO_FIRST)]:
                    self._run_queued(hook)
                self.dispatch(Hook(unit, "", env))
            except HookError as error:
                return str(error)
        return ""

    @contextlib.contextmanager
    def controller_down(self) -> Iterator[None]:
        """Run no hook, and fail each `juju-exec`, until the block ends."""
        with self._machine.in_turn():
            self._has_controller = False
        try:
            yield
        finally:
            self._has_controller = True

    def machine_locked(self) -> contextlib.AbstractContextManager[None]:
        """Hold the machine's lock, as another charm's hook would."""
        return self._machine.in_turn()

    def restart_agent(self) -> None:
        """End all that hooks have started in the agent's systemd unit. No hook fires for that."""
        scopes = self.folder / "tools/systemd-run.scopes"
        moved_out = scopes.read_text().split() if scopes.exists() else []
        with self._machine.in_turn():
            for number in self.watchers():
                if str(number) not in moved_out:
                    os.kill(number, signal.SIGKILL)

    def _run_pending(self) -> None:
        if not self._is_in_error:
            with contextlib.suppress(HookError):
                self.run_due_hooks()

    @property
    def status(self) -> Status:
        leader = self.state.units.get(self.state.leader)
        return leader.status.as_shown if leader else Status()

    @property
    def wakes(self) -> list[Run]:
        return [run for run in self.runs if not run.hook.name]

    def watchers(self) -> list[int]:
        """Return the processes that hold a file of this application's open, outside its hooks."""
        found = set()
        for link in map(Path, glob.iglob("/proc/[0-9]*/fd/*")):  # Path.glob fails if one ends
            with contextlib.suppress(OSError):
                is_ours = link.readlink().is_relative_to(self.folder)
                if is_ours and os.getsid(number := int(link.parts[2])) == number:
                    found.add(number)
        return sorted(found - {os.getpid()})

    @property
    def shared(self) -> Bag:
        """The application's data in its peer relation."""
        peers = (each for each in self.state.relations.values() if each.remote == self.state.name)
        return next((each.bags.get(self.state.name, {}) for each in peers), {})

    @property
    def is_done(self) -> bool:
        """Whether no hook is due, and the charm says that it is no longer reconciling."""
        with self._machine.in_turn():
            is_reconciling = self.state.leader and self.shared.get("state") == "reconciling"
            return not self._queue and not is_reconciling

    def rest(self, timeout: float = 200) -> Status:
        """Fire no hook, and wait until the charm says that it is done."""
        until(lambda: self.is_done, "the charm to be done", timeout, period=0.05)
        return self.status

    def use_kubeconfig(self, text: str) -> None:
        """Set the `kubeconfig` option to a secret with this in it, and fire no hook."""
        self._set({"kubeconfig": self.add_secret({"kubeconfig": text})})

    def _read(self, name: str) -> dict[str, Any]:
        path = self.charm / name
        return yaml.load(path.read_text(), yaml.CSafeLoader) if path.exists() else {}

    def option_type(self, name: str) -> type:
        if declared := self._read("config.yaml").get("options", {}).get(name):
            return _TYPES[declared["type"]]
        raise UsageError(f"there is no option {name}")

    def check_options(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            if type(value) not in (self.option_type(name), type(None)):
                raise UsageError(f"{name} is of type {self.option_type(name)}, not {value!r}")

    def check_parameters(self, action: str, parameters: Mapping[str, Any]) -> None:
        if not (schema := self._read("actions.yaml").get(action)):
            raise UsageError(f"there is no action {action}")
        if missing := set(schema.get("required", ())) - parameters.keys():
            raise UsageError(f"{action} needs {missing}")
        for name, value in parameters.items():
            if not (declared := schema.get("params", {}).get(name)):
                raise UsageError(f"{action} has no parameter {name}")
            allowed = declared["type"] if isinstance(declared["type"], list) else [declared["type"]]
            if not any(type(value) in _PARAMETER_TYPES[each] for each in allowed):
                raise UsageError(f"{name} must be of type {declared['type']}, not {value!r}")
            if value < declared.get("minimum", value):
                raise UsageError(f"{name} must be at least {declared['minimum']}")

    def _set(self, options: Mapping[str, Any]) -> None:
        self.check_options(options)
        declared = self._read("config.yaml").get("options", {})
        defaults = {name: o["default"] for name, o in declared.items() if "default" in o}
        values = {**self.state.config, **options}
        self.state.config = defaults | {k: v for k, v in values.items() if v is not None}

    def deploy(self, options: Mapping[str, Any] | None = None, units: int = 1) -> "Application":
        if self._kubeconfig != "" and "kubeconfig" in self._read("config.yaml").get("options", {}):
            self.use_kubeconfig(self._kubeconfig or Path(os.environ["KUBECONFIG"]).read_text())
        self._set(options or {})
        for _ in range(units):
            self.add_unit()
        return self

    def add_unit(self) -> str:
        name = f"{self.state.name}/{next(self._numbers)}"
        self.state.units[name] = Unit(name, self.folder / name.replace("/", "-"))
        self._link_charm_files(self.state.units[name])
        first = not self.state.leader
        self.state.leader = self.state.leader or name
        self._queue.append(Hook(name, "install"))
        self.run_due_hooks()
        if first:
            for endpoint in self._read("metadata.yaml").get("peers", {}):
                relation = Relation(next(_ids), endpoint, self.state.name)
                self.state.relations[relation.id] = relation
        for relation in self.state.relations.values():
            relation.bags[name] = {}
            self._fire(relation, "created", [name])
        hooks = [
            "leader-elected" if first else "leader-settings-changed",
            "config-changed",
            "start",
        ]
        self._queue += [Hook(name, hook) for hook in hooks]
        for relation in self.state.relations.values():
            for other in relation.remote_units(name):
                self._fire(relation, "joined", [name], other)
                if other in self.state.units:
                    self._fire(relation, "joined", [other], name)
        self.settle()
        return name

    def _link_charm_files(self, unit: Unit) -> None:
        unit.folder.mkdir(exist_ok=True)
        for path in self.charm.iterdir():
            (unit.folder / path.name).unlink(missing_ok=True)
            (unit.folder / path.name).symlink_to(path)

    def config(self, options: Mapping[str, Any], settle: bool = True) -> Status:
        """Set options; None resets one."""
        before = self.state.config
        self._set(options)
        return self.fire("config-changed", settle) if self.state.config != before else self.status

    def fire(self, hook: str, settle: bool = True, **env: str) -> Status:
        self._queue += [Hook(unit, hook, env) for unit in self.state.units]
        return self.settle() if settle else self.status

    def depose(self) -> None:
        """Leave the application with no leader, as it is for half a minute before an election."""
        with self._machine.in_turn():
            self.state.leader = ""

    def elect(self, unit: str) -> Status:
        self.state.leader = unit
        others = [name for name in self.state.units if name != unit]
        self._queue += [Hook(name, "leader-settings-changed") for name in others]
        self._queue.appendleft(Hook(unit, "leader-elected"))
        return self.settle()

    def refresh(self, charm: Path) -> Status:
        self.charm = charm
        self._set({})
        for unit in self.state.units.values():
            self._link_charm_files(unit)
        self.fire("upgrade-charm", settle=False)
        return self.fire("config-changed")

    def add_secret(self, content: Bag, is_granted: bool = True) -> str:
        uri = f"secret:{next(_ids):020d}"
        self.state.secrets[uri] = content
        self.state.ungranted |= set() if is_granted else {uri}
        return uri

    def grant_secret(self, uri: str) -> None:
        """Let the application read the secret. No hook fires for that."""
        self.state.ungranted.discard(uri)

    def update_secret(self, uri: str, content: Bag) -> Status:
        self.state.secrets[uri] = content
        return self.fire("secret-changed", JUJU_SECRET_ID=uri, JUJU_SECRET_LABEL="")

    def relate(self, endpoint: str, remote: str, data: Bag | None = None) -> Relation:
        """Relate to an application with one unit, which has published `data`."""
        relation = Relation(next(_ids), endpoint, remote, {f"{remote}/0": data or {}})
        relation.bags |= {unit: {} for unit in self.state.units}
        self.state.relations[relation.id] = relation
        self._fire(relation, "created", list(self.state.units))
        self._fire(relation, "joined", list(self.state.units), f"{remote}/0")
        self.publish(relation, {})
        return relation

    def publish(self, relation: Relation, data: Bag, as_application: bool = False) -> Status:
        unit = "" if as_application else f"{relation.remote}/0"
        relation.bags.setdefault(unit or relation.remote, {}).update(data)
        self._fire(relation, "changed", list(self.state.units), unit)
        return self.settle()

    def _leaving(self, relation: Relation, unit: str, is_own_doing: bool) -> Iterator[None]:
        """Have a unit see each remote unit depart and the relation break, a hook at each step."""
        for remote in relation.remote_units(unit):
            relation.departed.setdefault(unit, set()).add(remote)
            self._fire(relation, "departed", [unit], remote, unit if is_own_doing else remote)
            self.run_due_hooks()
            yield
        is_peer = relation.remote == self.state.name
        if not is_peer or unit == self.state.leader:
            with self._machine.in_turn():
                self._fire(relation, "broken", [unit])
                hook = self._queue.pop()
                no_remote = {"JUJU_REMOTE_APP": ""} if is_peer else {}
                self.dispatch(Hook(unit, hook.name, {**hook.env, **no_remote}))
        relation.left_by.add(unit)

    def _leave(self, relations: list[Relation], unit: str, is_own_doing: bool) -> None:
        """End these relations for a unit. Their hooks interleave."""
        left = (each for each in relations if unit not in each.left_by)
        for _ in itertools.zip_longest(*(self._leaving(each, unit, is_own_doing) for each in left)):
            pass

    def unrelate(self, relation: Relation) -> Status:
        for unit in self.state.units:
            self._leave([relation], unit, is_own_doing=False)
        del self.state.relations[relation.id]
        return self.settle()

    def remove_unit(self, name: str) -> None:
        others = [unit for unit in self.state.units if unit != name]
        self.state.units[name].dying = True
        self._leave(list(self.state.relations.values()), name, is_own_doing=True)
        self._queue += [Hook(name, "stop"), Hook(name, "remove")]
        self.run_due_hooks()
        with self._machine.in_turn():
            shutil.rmtree(self.state.units.pop(name).folder)
        for relation in self.state.relations.values():
            relation.bags.pop(name, None)
            if relation.remote == self.state.name:
                self._fire(relation, "departed", others, name)
        if others and self.state.leader == name:
            self.depose()
            self.run_due_hooks()
            self.elect(others[0])

    def remove(self) -> None:
        """Remove the application. Juju 3 ends its relations before it marks any unit as dying."""
        others = [each for each in self.state.relations.values() if each.remote != self.state.name]
        for name in self.state.units:
            self._leave(others, name, is_own_doing=True)
        for unit in self.state.units.values():
            unit.dying = True
        for name in sorted(self.state.units, key=lambda unit: unit == self.state.leader):
            self.remove_unit(name)

    def run(self, action: str, unit: str | None = None, **parameters: Any) -> dict[str, str]:
        """Run an action ahead of any hook that is due. The controller fills in the defaults."""
        self.check_parameters(action, parameters)
        declared = self._read("actions.yaml")[action].get("params", {})
        parameters = {k: v["default"] for k, v in declared.items() if "default" in v} | parameters
        env = {"JUJU_ACTION_NAME": action, "JUJU_ACTION_UUID": str(next(_ids))}
        with self._machine.in_turn(goes_first=True):
            tools = self.dispatch(Hook(unit or self.state.leader, action, env), parameters)
        self.settle()
        if tools.failure is not None:
            raise ActionError(tools.failure, tools.results)
        return tools.results

    def _fire(
        self,
        relation: Relation,
        event: str,
        units: list[str],
        remote: str = "",
        departing: str = "",
    ) -> None:
        env = {
            "JUJU_RELATION": relation.endpoint,
            "JUJU_RELATION_ID": f"{relation.endpoint}:{relation.id}",
            "JUJU_REMOTE_APP": relation.remote,
            "JUJU_REMOTE_UNIT": remote,
            "JUJU_DEPARTING_UNIT": departing or remote if event == "departed" else "",
        }
        hooks = [Hook(unit, f"{relation.endpoint}-relation-{event}", env) for unit in units]
        self._queue += [hook for hook in hooks if hook not in self._queue.copy()]

    def settle(self) -> Status:
        """Finish a Juju command. A driver may go on to wait for what the command has begun."""
        return self.run_due_hooks()

    def run_due_hooks(self) -> Status:
        """Run the hooks that are due. One that fails stays due, as Juju would try it again."""
        for _ in range(100):
            with self._machine.in_turn():
                if not self._queue or not self._has_controller:
                    return self.status
                self._run_queued(self._queue[0])
        raise HookError("the hooks keep causing more hooks")

    def _run_queued(self, hook: Hook) -> None:
        self._is_in_error = True
        if hook.unit in self.state.units:
            self.dispatch(hook)
        self._is_in_error = False
        self._queue.remove(hook)

    def spawn(self, folder: Path, env: dict[str, str], output: Path) -> Process:
        packed = folder / "dispatch"
        command = [str(packed)] if packed.exists() else [sys.executable, "src/charm.py"]
        with output.open("w") as file:
            return subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )

    def dispatch(self, hook: Hook, parameters: dict[str, Any] | None = None) -> Tools:
        """Run one hook, or with `parameters` one action, and none that follow from it."""
        unit, output = self.state.units[hook.unit], Output(self.folder / "output")
        tools = Tools(self.state, unit, parameters or {}, self.tool_fails)
        with tools.listening() as port:
            env = {
                "JUJU_AGENT_SOCKET_ADDRESS": str(port),
                "JUJU_CHARM_DIR": str(unit.folder),
                "JUJU_CONTEXT_ID": tools.token,
                "JUJU_MODEL_NAME": "lab",
                "JUJU_MODEL_UUID": self.model,
                "JUJU_UNIT_NAME": unit.name,
                "JUJU_VERSION": "3.6.0",
            }
            if hook.name:
                folder, name = ("hooks", hook.name) if parameters is None else ("actions", "")
                env |= {"JUJU_DISPATCH_PATH": f"{folder}/{hook.name}", "JUJU_HOOK_NAME": name}
            began, self.running = time.monotonic(), hook
            self.process = self.spawn(unit.folder, {**self.env, **hook.env, **env}, output.path)
            code, text = self.process.wait(), output.finish()
            self.runs.append(Run(hook, began, time.monotonic() - began, code))
        if not code or not hook.name:  # what a command has written stays, even if it fails
            self._commit(tools)
        if code:
            log = "\n".join([*self.state.log[-5:], text]) if hook.name else text
            raise HookError(f"{hook.name} on {unit.name} exited with {code}\n{log}")
        return tools

    def _commit(self, tools: Tools) -> None:
        for (number, member), bag in tools.pending.items():
            relation = self.state.relations[number]
            changed, relation.bags[member] = relation.bags.get(member, {}) != bag, bag
            if changed and relation.remote == self.state.name:
                # Of a change to a peer relation's application data, the leader is told too.
                told = [u for u in self.state.units if u != member and u not in relation.left_by]
                self._fire(relation, "changed", told, member if "/" in member else "")
