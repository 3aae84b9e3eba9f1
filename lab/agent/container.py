"""One container: start it, probe it, restart it, and stop it as a kubelet would."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from lab import images, linux
from lab.agent import programs
from lab.agent.logs import Log
from lab.api import Json, timestamp
from lab.network import Sandbox

_LEAST_AFTER_SIGNAL = 2  # seconds, however much of the grace period preStop has used


class Container:
    def __init__(
        self,
        spec: Json,
        sandbox: Sandbox,
        launch: Json,
        log: Log,
        changed: Callable[[], None],
    ) -> None:
        self.spec, self.sandbox, self.launch, self.log = spec, sandbox, launch, log
        self._changed = changed
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        self.status: Json = {
            "name": spec["name"],
            "image": spec["image"],
            "imageID": "",
            "ready": False,
            "restartCount": 0,
            "state": {"waiting": {"reason": "ContainerCreating"}},
        }
        self.thread = threading.Thread(target=self._supervise, daemon=True)

    def _set(self, **fields: object) -> None:
        if self.status | fields != self.status:
            self.status = self.status | fields
            self._changed()

    def _supervise(self) -> None:
        entry = programs.entry_point(self.spec["image"])
        if not entry:
            message = f'failed to pull image "{self.spec["image"]}": the lab has no program for it'
            self._set(state={"waiting": {"reason": "ErrImagePull", "message": message}})
            return
        backoff = 0
        while process := self._start(entry):
            started = timestamp()
            self._set(state={"running": {"startedAt": started}}, started=True)
            threading.Thread(target=self._start_probes, args=(process,), daemon=True).start()
            recorder = threading.Thread(target=self.log.record, args=(process.stdout,), daemon=True)
            recorder.start()
            code = process.wait()
            self._signal(signal.SIGKILL)  # whatever it left behind
            recorder.join(1)
            ended = {
                "exitCode": code if code >= 0 else 128 - code,
                "reason": "Error" if code else "Completed",
                "startedAt": started,
                "finishedAt": timestamp(),
            }
            if code and self.spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
                ended["message"] = (self.log.read({}) or b"").decode(errors="replace")[-2048:]
            if self._stopping.is_set():
                self._set(ready=False, started=False, state={"terminated": ended})
                return
            waiting = {"reason": "CrashLoopBackOff", "message": f"back-off {backoff}s restarting"}
            last = {"terminated": ended}
            self._set(ready=False, started=False, state={"waiting": waiting}, lastState=last)
            self._stopping.wait(backoff)
            backoff = min(max(10, backoff * 2), 300)
            self._set(restartCount=self.status["restartCount"] + 1)

    def _start(self, entry: list[str]) -> subprocess.Popen[bytes] | None:
        env = self.launch["env"]
        # The program takes the place of the first word of `command`.
        words = [*self.spec.get("command", [])[1:], *self.spec.get("args", [])]
        words = [re.sub(r"\$\((\w+)\)", lambda m: env.get(m[1], m[0]), word) for word in words]
        launch = self.launch | {
            "argv": entry + words,
            "cwd": self.spec.get("workingDir", "/"),
            "read_only": self.spec.get("securityContext", {}).get("readOnlyRootFilesystem", False),
        }
        with self._starting:
            if self._stopping.is_set():
                return None
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", linux.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            assert self._process.stdin
            with self._process.stdin as pipe:
                pipe.write(json.dumps(launch).encode())
            return self._process

    def _passes(self, probe: Json) -> bool:
        action = probe.get("httpGet") or probe.get("tcpSocket")
        if not action:
            return True
        named = {port.get("name"): port["containerPort"] for port in self.spec.get("ports", [])}
        address, port = self.sandbox.addresses[0], named.get(action["port"], action["port"])
        try:
            if "tcpSocket" in probe:
                socket.create_connection((address, port), probe["timeoutSeconds"]).close()
                return True
            link = http.client.HTTPConnection(address, port, timeout=probe["timeoutSeconds"])
            with contextlib.closing(link):
                link.request("GET", action["path"])
                return 200 <= link.getresponse().status < 400
        except (OSError, http.client.HTTPException):
            return False

    def _start_probes(self, process: subprocess.Popen[bytes]) -> None:
        """Wait for the startup probe to pass, and then begin the other two."""
        startup = self.spec.get("startupProbe", {})
        for _ in range(startup.get("failureThreshold", 1)):
            if process.returncode is not None:
                return
            if self._passes(startup):
                for probe in ("readinessProbe", "livenessProbe"):
                    threading.Thread(target=self._probe, args=(probe, process), daemon=True).start()
                return
            time.sleep(startup["periodSeconds"])
        self._signal(signal.SIGKILL)

    def _probe(self, kind: str, process: subprocess.Popen[bytes]) -> None:
        probe = self.spec.get(kind, {})
        time.sleep(probe.get("initialDelaySeconds", 0))
        failures = 0
        while process.returncode is None:
            failures = 0 if self._passes(probe) else failures + 1
            failed = failures >= probe.get("failureThreshold", 3)
            if process.returncode is not None:
                return
            if kind == "readinessProbe" and (failed or not failures):
                self._set(ready=not failed)
            elif kind == "livenessProbe" and failed and not self._stopping.is_set():
                self._signal(signal.SIGKILL)
            time.sleep(probe.get("periodSeconds", 10))

    def _signal(self, number: int) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if number == signal.SIGKILL else os.kill)(self._process.pid, number)

    def stop(self, grace: float) -> None:
        """Run preStop, send the stop signal, and kill what is left when the grace period ends."""
        deadline = time.monotonic() + grace
        with self._starting:
            self._stopping.set()
        sleep = self.spec.get("lifecycle", {}).get("preStop", {}).get("sleep", {})
        self.thread.join(min(sleep.get("seconds", 0), grace))
        if grace:
            deadline = max(deadline, time.monotonic() + _LEAST_AFTER_SIGNAL)
        for number in (images.find(self.spec["image"]).stop_signal, signal.SIGKILL):
            if self.thread.is_alive():
                self._signal(number)
                self.thread.join(max(deadline - time.monotonic(), 0))
        self.thread.join()
