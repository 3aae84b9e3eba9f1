"""What the model's DNS pods answer. Their configs are read here without the product's readers."""

import functools
import json
import math
import re
from typing import NamedTuple

from cluster_dns.dns.questions import Answer, Page

API_NAME, API_ADDRESS = "kubernetes.default.svc.cluster.local", "10.152.183.1"
MISTYPED_UPSTREAM = "10.0.0.66"  # nothing ever answers there
NODES_RESOLVER = "/etc/resolv.conf"


class Process(NamedTuple):
    """What runs in a pod."""

    address: str
    records: dict
    rewrites: dict
    upstreams: tuple
    stubs: dict
    config: str
    forwards_to: str = ""  # the address that a node cache sends all to
    relays_to: dict = {}  # for a relay, the address behind each port


@functools.lru_cache(200)
def _read(text):
    records = {}
    for address, hosts in re.findall(r"^\s*(\d+\.\d+\.\d+\.\d+)[ \t]+(.+)", text, re.M):
        for host in hosts.split():
            records[host] = (*records.get(host, ()), address)
    for host, address in re.findall(
        r"(?:template IN A |host-record=)([\w.-]+)(?:,| \{[^}]*? A )([\d.]+)", text
    ):
        records[host.removesuffix(".")] = (address,)
    rewrites = dict(
        re.findall(r"rewrite .*?name (?:exact )?([\w.-]+?)\.? ([\w.-]+?)\.?$", text, re.M)
    )
    root = re.findall(r"^\.(?::\d+)? \{.*?^\s+forward \. ([^{\n]+)", text, re.M | re.S)
    upstreams = (
        root[0].split()
        if root
        else json.loads(next(iter(re.findall(r'^\[".*"\]$', text, re.M)), "[]"))
    )
    stubs = re.findall(r"^(\w[\w.-]*?)\.?(?::\d+)? \{[^}]*?forward \. ([^{\n]+)", text, re.M)
    stubs = {zone: resolvers.split() for zone, resolvers in stubs}
    return records, rewrites, tuple(upstreams) or (NODES_RESOLVER,), stubs


def read_process(pod, configmaps, address):
    spec = pod["spec"]
    if corefile := (pod["metadata"].get("annotations") or {}).get("corefile"):
        targets = re.findall(r"^\.:(\d+) .*?forward \. ([\d.]+)", corefile, re.M | re.S)
        return Process(address, {}, {}, (), {}, corefile, "", {int(p): to for p, to in targets})
    words = [word for each in spec["containers"] for word in each.get("args", ())]
    text = "\n".join(
        [*(text for each in configmaps for text in each.get("data", {}).values()), *words]
    )
    records, rewrites, upstreams, stubs = _read(text)
    is_cache = spec["containers"][0].get("name") == "cache"
    return Process(
        address, records, rewrites, upstreams, stubs, text, upstreams[0] if is_cache else ""
    )


class ModelNetwork:
    """The direct route to a `World`'s pods, or the one through its API server."""

    def __init__(self, world, is_forwarded=False):
        self._world, self._is_forwarded = world, is_forwarded

    @property
    def is_refused(self):
        return not self._world.may_forward_ports

    def _process_at(self, address):
        world = self._world
        if not (world.may_forward_ports if self._is_forwarded else world.reaches_pods):
            return None
        behind = (world.processes[name] for name in world.behind(address))
        direct = (each for each in world.processes.values() if each.address == address)
        return next((each for each in behind if not each.relays_to), None) or next(direct, None)

    def _is_in_service(self, address):
        world = self._world
        pods = (world.processes.get(name) for name in world.endpoints())
        return any(each and each.address == address for each in pods)

    def _queries(self, address):
        """Return how many queries the pod has had, or None if nothing shows that."""
        until = math.inf if self._world.traffic and self._is_in_service(address) else None
        until = until or self._world.queried_until
        return None if until is None else int(min(self._world.now, until))

    def answer(self, question):
        if self._is_forwarded and self.is_refused:
            return Answer("the port-forward gets 403", was_asked=False)
        if not (process := self._process_at(question.server)):
            return Answer("no reply")
        if process.relays_to and not (
            process := self._process_at(process.relays_to[question.port])
        ):
            return Answer("no reply")
        if question.record_class == "CH":
            return Answer("NOERROR", (json.dumps(str(self._queries(question.server))),))
        if process.forwards_to and not (process := self._process_at(process.forwards_to)):
            return Answer("no reply")
        assert not process.forwards_to, "a cache forwards to a cache"
        return self._world.answer(process, question)

    def exchange(self, questions, timeout):
        answers = {each: self._world.on_the_way(each, self.answer, timeout) for each in questions}
        if any(a.outcome == "no reply" and q.record_class == "IN" for q, a in answers.items()):
            self._world.spend(timeout)
        return answers

    def http_get(self, address, port, path):
        if not self._process_at(address) or (path == "/metrics" and self._queries(address) is None):
            return None
        counted = f"coredns_dns_request_duration_seconds_count {self._queries(address)}"
        return Page(200, f"coredns_build_info 1\n{counted}\n")

    def accepts_connections(self, targets):
        found = (a == API_ADDRESS or self._process_at(a) for a, _ in targets)
        return self._world.reaches_pods and any(found)

    def refuses_connections(self, address, port):
        return False
