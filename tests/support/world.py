"""A model of a cluster, for driving the pure state machine through thousands of histories.

It proves nothing about Kubernetes; tests/cluster does that. Time is a number, and controllers act
only in `tick`.
"""

import copy
import itertools
from dataclasses import replace

from cluster_dns.machine.decide import decide
from cluster_dns.machine.step import Wait
from cluster_dns.model import manifests, names, record
from cluster_dns.model.change import Verb
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import StatusError
from cluster_dns.model.names import Key, key_of
from cluster_dns.model.observed import WORKLOADS, Node, Observed, Pod, Probes, is_running
from cluster_dns.model.services import find_dns

RECORD = Key("ConfigMap", names.RECORD)
NODES = ("node-1", "node-2")


def merged(old, patch):
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    new = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        new[key] = merged(new.get(key), value)
    return {key: value for key, value in new.items() if value is not None}


class CrashError(Exception):
    pass


class World:
    def __init__(self, manifests=()):
        self.now, self.objects, self.pods = 1000.0, {}, {}
        self.owners, self.broken = {}, set()
        self.mirror, self.writes = None, []
        self.numbers = itertools.count()
        self.watcher = lambda change: None
        for manifest in manifests:
            self.put(manifest)
        self.tick()
        self.tick()

    def put(self, manifest, applied=False):
        live = copy.deepcopy(manifest)
        old = self.objects.get(key_of(live), {"metadata": {}})
        same = old.get("spec") == live.get("spec")
        live["metadata"]["generation"] = old["metadata"].get("generation", 0) + (not same)
        live["metadata"]["uid"] = old["metadata"].get("uid", str(next(self.numbers)))
        if applied:
            fields = {f"f:{key}": {} for key in live} | {
                "f:metadata": {"f:labels": {}, "f:annotations": {}}
            }
            entry = {"manager": names.FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
            live["metadata"]["managedFields"] = [entry]
        if live["kind"] == "Deployment":
            live["spec"].setdefault("replicas", old.get("spec", {}).get("replicas", 1))
        if live["kind"] == "Service":
            address = live["spec"].setdefault("clusterIP", "10.152.183.200")
            live["spec"] |= {"clusterIPs": [address], "ipFamilies": ["IPv4"]}
        self.objects[key_of(live)] = live

    def edit(self, key, patch):
        live = merged(copy.deepcopy(self.objects[key]), patch)
        for entry in live["metadata"].get("managedFields", []):
            entry["fieldsV1"].pop("f:spec", None)  # which the editor now owns
        self.put(live)

    def _start(self, name, template, owner, node):
        spec = template["spec"]
        configs = [source["name"] for _, source in manifests.configmap_sources(spec)]
        self.owners[name] = (owner, manifests.digest(template))
        self.pods[name] = Pod(
            name,
            manifests.labels(template),
            manifests.annotations(template),
            node,
            (f"10.1.1.{next(self.numbers) % 250}",),
            created=self.now,
            trouble="ErrImagePull: absent" if "absent" in spec["containers"][0]["image"] else "",
            probe_port=8181,
            uses=frozenset([*configs, spec.get("serviceAccountName", "default")]),
        )
        if any("192.0.2.66" in str(self.objects.get(Key("ConfigMap", c))) for c in configs):
            self.broken.add(name)

    def stop(self, name):
        pod = self.pods[name]
        if pod.deletion_deadline is None:
            self.pods[name] = replace(
                pod, deletion_deadline=self.now + (10 if pod.role == "server" else 0)
            )

    def tick(self):
        self.now += 4
        known = {key.name for key in self.objects}
        for name, pod in list(self.pods.items()):
            if pod.deletion_deadline is not None and pod.deletion_deadline <= self.now:
                del self.pods[name]
            elif self.owners[name][0] not in (*self.objects, None):
                self.stop(name)
            elif pod.ready_since is None and not pod.trouble and pod.uses <= known:
                self.pods[name] = replace(pod, ready_since=self.now)
        for key, live in self.objects.items():
            if key.kind in WORKLOADS and key.name != names.AUTOSCALER:
                self._control(key, live)

    def _control(self, key, live):
        """Surge, and never go below the wanted number of ready pods."""
        wanted = live["spec"].get("replicas", len(NODES)) if is_running(live) else 0
        template = live["spec"]["template"]
        mine = [
            p
            for p in self.pods.values()
            if self.owners[p.name][0] == key and p.deletion_deadline is None
        ]
        new = [pod for pod in mine if self.owners[pod.name][1] == manifests.digest(template)]
        for number in range(len(new), wanted):
            free = [node for node in NODES if node not in {pod.node for pod in new}]
            node = free[number - len(new)] if key.kind == "DaemonSet" else NODES[number % 2]
            self._start(f"{key.name}-{next(self.numbers)}", template, key, node)
        new.sort(key=lambda pod: not pod.ready)
        old = sorted((pod for pod in mine if pod not in new), key=lambda pod: not pod.ready)
        for pod in new[wanted:] + old[max(wanted - sum(pod.ready for pod in new), 0) :]:
            self.stop(pod.name)
        generation = live["metadata"]["generation"]
        live["status"] = {"observedGeneration": generation, "desiredNumberScheduled": wanted}

    @property
    def service(self):
        return self.objects.get(Key("Service", names.SERVICE))

    @property
    def endpoints(self):
        selector = self.service["spec"].get("selector") if self.service else None
        ungated = [pod for pod in self.pods.values() if pod.role != "canary"]
        return {p.name for p in ungated if p.ready and manifests.selects(selector, p.labels)}

    @property
    def record(self):
        return record.from_configmap(self.objects[RECORD]) if RECORD in self.objects else None

    def observe(self, intent):
        known = self.record or intent.mirror or record.Record()
        settings = intent.settings_or_last(known)
        services = [each for key, each in self.objects.items() if key.kind == "Service"]
        faults = {n: "wrong answer" * (n in self.broken) for n, p in self.pods.items() if p.ready}
        return Observed(
            self.now,
            "uid",
            known,
            dict(self.objects),
            find_dns(services, known, settings, "10.152.183.1"),
            tuple(self.pods.values()),
            frozenset(self.endpoints),
            nodes={name: Node(name, version=(1, 34, 0)) for name in NODES},
            api_address="10.152.183.1",
            probes=Probes(faults, reaches_pods=True),
        )

    def make(self, change):
        self.watcher(change)
        verb, key, body, _ = change
        if key.kind == "Pod":
            if verb is Verb.CREATE and key.name not in self.pods:
                self._start(key.name, body, None, NODES[0])
            elif verb is Verb.DELETE:
                self.stop(key.name)
        elif verb is Verb.DELETE:
            del self.objects[key]
        elif verb is Verb.PATCH:
            self.put(merged(self.objects[key], body))
        elif verb is Verb.APPLY or key not in self.objects:
            self.put(body, applied=verb is Verb.APPLY)

    def hook(self, options, install=1, request=None, crash_after=None):
        """Run the hook's loop, and return its status. It dies after `crash_after` writes."""
        intent = Intent(
            options, "model", "app/0", install, self.mirror, "", True, request, str(self.now)
        )
        self.writes = []

        def wrote(what):
            self.writes.append(what)
            if len(self.writes) == crash_after:
                raise CrashError

        patience = 0
        for _ in range(120):
            try:
                observed = self.observe(intent)
                step = decide(intent, observed)
            except StatusError as error:
                return error.status
            before = len(self.writes)
            if step.must_save(observed):
                self.put(record.to_configmap(step.record))
                wrote("record")
            intent = replace(intent, request=None)
            for change in step.changes:
                self.make(change)
                wrote(str(change))
            if len(self.writes) > before:
                patience = 8
            elif step.wait is Wait.YES or (step.wait and patience):
                patience = max(patience - 1, 0)
                self.tick()
            else:
                self.mirror = self.record or self.mirror
                return step.report
        raise AssertionError(f"the hook does not come to rest: {step.report} {self.writes[-6:]}")
