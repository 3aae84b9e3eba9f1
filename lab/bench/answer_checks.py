"""What it costs to compare answers, to watch forwarders, and to serve many rules."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from lab import upstream
from lab.bench import Row, Rows, corefile
from lab.cluster import Cluster, is_ready, until
from lab.crowd import crowd
from lab.firewall import reaching_only_the_api_server
from lab.juju import Application
from lab.juju.application import Process
from lab.queries import Load

ROUNDS = 5
# Times some functions inside a real hook, and appends their sum to a file.
_TIMED_CHARM = """
import atexit, pkgutil, runpy, sys, time
sys.path.insert(0, "src")
spent = 0
def timed(function):
    def wrapper(*arguments):
        global spent
        started = time.monotonic()
        try:
            return function(*arguments)
        finally:
            spent += time.monotonic() - started
    return wrapper
for place, name in (each.rsplit(".", 1) for each in sys.argv[1:]):
    owner = pkgutil.resolve_name(place if "juju_charm" in place else f"cluster_dns.{place}")
    setattr(owner, name, timed(getattr(owner, name)))
atexit.register(lambda: print(spent, file=open("spent", "a")))
sys.argv = ["src/charm.py"]
runpy.run_path("src/charm.py", run_name="__main__")
"""
_METHODS = ("__init__", "check_imports", "unasked_losses", "comparison_inputs")
_ASKING = "probing.comparing.run"
_COMPARING = (
    _ASKING,
    *(f"state_machine.answer_checks.config_diff.ConfigDiff.{m}" for m in _METHODS),
)


class _Timed(Application):
    functions: tuple[str, ...] = _COMPARING

    def spawn(self, folder: Path, env: dict[str, str], output: Path) -> Process:
        with output.open("w") as file:
            command = [sys.executable, "-c", _TIMED_CHARM, *self.functions]
            return subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file)

    def seconds_spent(self, options: dict[str, str]) -> float:
        """Time a change of options, or with none an idle hook."""
        log = self.state.units[self.state.leader].folder / "spent"
        log.write_text("")
        status = self.config(options) if options else self.fire("update-status")
        assert status.level == "active", status
        assert log.read_text(), "no hook ran"
        return sum(map(float, log.read_text().split()))


def _stubs(count: int) -> str:
    return "".join(f"zone-{n}.example: [10.1.0.53]\n" for n in range(count))


def comparing() -> Rows:
    app = _Timed()
    app.deploy({"replicas": "1"})
    for count, services, most in ((10, 0, 1), (10_000, 5_000, 5)):
        if services:
            crowd(Cluster.parts_api(), 0, 0, services)
        records = "".join(f"host-{n}.example: 10.{n // 250}.0.{n % 250}\n" for n in range(count))
        app.config(
            {"records": f"{records}a.example: 192.0.2.1", "stub-domains": _stubs(count // 10)}
        )
        changes = ({"records": f"{records}a.example: 192.0.2.{n + 2}"} for n in range(ROUNDS))
        seconds = median(map(app.seconds_spent, changes))
        what = f"Comparing answers for one changed record of {count:,}, with {count // 10:,} stubs"
        what += f" and {services:,} more Services"
        yield Row(what, f"{seconds:.2f} s", "", f"{most} s", seconds <= most)
    idle = app.seconds_spent({})
    yield Row("The same in an idle hook", f"{idle:.2f} s", "", "nothing", not idle)


def many_names() -> Rows:
    """Time the comparison for a change of resolver, which none of the new pod's cache can spare."""
    cluster, names = Cluster(), tuple(f"site-{number}.example.com" for number in range(500))
    folder = Path(os.environ["LAB_STATE"])
    for way, most in (("directly", 2), ("through the port-forward", 5)):
        cluster.reset()
        with contextlib.closing(_Timed()) as app, contextlib.ExitStack() as stack:
            app.functions = (_ASKING,)
            if way != "directly":
                app.env |= stack.enter_context(reaching_only_the_api_server(folder))
            app.deploy({"replicas": "1"})
            with Load(cluster.address(), 1_000, names, has_fresh_names=False):
                app.run("top", seconds=8)
            resolvers = [upstream.Resolver("10.1.0.1") for _ in range(3)]
            times = [app.seconds_spent({"upstreams": f"10.1.0.1:{r.port}"}) for r in resolvers]
            basis = app.run("status")["comparison"]
        what = f"Comparing 500 names in use {way}"
        yield Row(what, f"{median(times):.1f} s", basis, f"{most} s", median(times) <= most)


def watching() -> Rows:
    app = _Timed(juju_exec=True)
    resolvers = {f"zone-{n}.example": upstream.Resolver("10.1.0.1") for n in range(10)}
    stubs = "".join(f"{zone}: 10.1.0.1:{each.port}\n" for zone, each in resolvers.items())
    required = ", ".join(f"name-{n}.example.com" for n in range(20))
    app.deploy({"stub-domains": stubs, "required-names": required})
    assert app.rest().message.endswith("pods serving"), app.status
    time.sleep(5)

    def share() -> float:
        started = time.monotonic()
        spent = app.seconds_spent({})
        return spent / (time.monotonic() - started - spent)

    manager = "juju_charm.watcher_manager.WatcherManager"
    waking = tuple(f"{manager}.{name}" for name in ("__init__", "ensure", "problems"))
    for what, app.functions, most in (
        ("asking eleven zones and twenty required names", ("probing.probes.ask_forwarders",), 0.15),
        ("looking after the watcher", waking, 0.03),
    ):
        added = median(share() for _ in range(3 * ROUNDS))
        yield Row(
            f"What {what} adds to an idle hook",
            f"{added:.1%}",
            "",
            f"{most:.0%}",
            added <= most,
        )


def _pod_like(cluster: Cluster, name: str) -> str:
    """Copy the charm's pod and its config out of the charm's sight, and return its address."""
    [server] = [pod for pod in cluster.servers() if is_ready(pod)]
    spec = server["spec"]
    for source in (volume["configMap"] for volume in spec["volumes"] if "configMap" in volume):
        config = {
            "metadata": {"name": name},
            "data": cluster.get("configmaps", source["name"])["data"],
        }
        cluster.api.call("POST", cluster.path("configmaps"), config)
        source["name"] = name
    cluster.api.call("POST", cluster.path("pods"), {"metadata": {"name": name}, "spec": spec})
    until(lambda: is_ready(cluster.get("pods", name)))
    return str(cluster.get("pods", name)["status"]["podIP"])


def _throughput_with(what: str, options: dict[str, str]) -> Rows:
    cluster, app = Cluster(), Application()
    cluster.reset()
    app.deploy({"replicas": "1"})
    without = _pod_like(cluster, "without")
    assert app.config(options).level == "active", app.status
    servers = [_pod_like(cluster, "with"), without]
    with upstream.behaving(delay=0.01):
        for names, workload in (
            ("cluster", corefile.cluster_names),
            ("outside", corefile.outside_names),
        ):
            many, none = corefile.rounds_on(servers, workload)
            ratio = corefile.Gap.between(many, none).rate
            ours = f"{corefile.typical(many)}: {ratio}"
            beside = f"with none: {corefile.typical(none)}"
            yield Row(f"dnsperf, {names} names, {what}", ours, beside, "0.9x", ratio.value >= 0.9)


def many_stubs() -> Rows:
    yield from _throughput_with("with 1,000 stub domains", {"stub-domains": _stubs(1_000)})


def many_blocked() -> Rows:
    blocked = "".join(f"0.0.0.0 ads-{n}.tracker-{n % 97}.example\n" for n in range(20_000))
    yield from _throughput_with("with 20,000 blocked domains", {"blocked-domains": blocked})
