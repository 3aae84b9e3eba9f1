"""A model of a cluster, for driving the real reconciler through thousands of histories.

It proves nothing about Kubernetes; tests/cluster does that. Time is a number, and controllers act
only in `tick`. It also plays the hook's clock.
"""

import functools
import hashlib
import json
import logging
import re
import sys
from dataclasses import replace
from datetime import datetime
from ipaddress import ip_address

import yaml

from cluster_dns import actions
from cluster_dns.dns.questions import Answer
from cluster_dns.kube.lease import Lease
from cluster_dns.model.inputs.intent import Intent, RecordRequest, RecordRequests
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.reconciler.session import Session
from cluster_dns.store import stored_record
from juju_charm import commands
from lab.install import ROOT
from support.findings import status_of
from support.installers import thing
from support.model_api import (
    ModelApi,
    ModelClient,
    is_deleted,
    key_of,
    labels_of,
    merged,
    timestamp,
)
from support.model_dns import API_ADDRESS, API_NAME, MISTYPED_UPSTREAM, ModelNetwork, read_process

RECORD, HISTORY = Key("ConfigMap", names.RECORD), Key("ConfigMap", names.HISTORY)
NODES = ("node-1", "node-2")
WORKLOADS = ("Deployment", "DaemonSet")
WRONG_ANSWER = {"records": f"{API_NAME} 192.0.2.66"}
FOREGROUND = "foregroundDeletion"
ACTIONS = yaml.safe_load((ROOT / "actions.yaml").read_text())


def defaults_of(action):
    declared = ACTIONS[action].get("params", {})
    return {name: each["default"] for name, each in declared.items() if "default" in each}


def name_of(manifest):
    return manifest["metadata"]["name"]


def owner_of(pod):
    return next(iter(pod["metadata"].get("ownerReferences", ())), {})


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and not is_deleted(pod)


def selects(selector, manifest):
    return bool(selector) and selector.items() <= labels_of(manifest).items()


def wanted_pods(workload):
    is_parked = "cluster-dns/parked" in workload["spec"]["template"]["spec"].get("nodeSelector", {})
    return 0 if is_parked else workload["spec"].get("replicas", len(NODES))


class _RaiseBugs(logging.Handler):
    """The charm turns its own bugs into findings, and a test's failed assertions with them."""

    def emit(self, record):
        if not isinstance(error := sys.exception(), InjectedError):
            raise error


class InjectedError(Exception):
    """A bug that a test has put in."""


logging.getLogger("cluster_dns").addHandler(_RaiseBugs(logging.ERROR))
FORMAT_COMMAND = functools.partial(commands.to_set, "app")


class ModelSession(Session):
    """The real session, on a model cluster that plays the peer relation too."""

    def __init__(self, world, intent, crash_after=None):
        super().__init__(intent, world.connect, world.show_progress, FORMAT_COMMAND)
        self.world, self.crash_after = world, crash_after

    def reconcile(self, request=None, seconds=None):
        world = self.world
        world.writes, world.crash_after, started = [], self.crash_after, world.now
        world.seen = world._watched()
        with self:
            outcome = super().reconcile(request, seconds)
        world.wake_at = outcome.requeue and world.now + outcome.requeue.after
        world.peer_copy = outcome.record or world.peer_copy
        world.published = outcome.published or world.published
        world.replies = outcome.replies
        world.hook_seconds = world.now - started
        world.findings = status_of(self, outcome.findings).findings
        return outcome


class World(ModelApi):
    latency, tick_seconds = 0, 3

    def __init__(self, installed=()):
        super().__init__()
        self.processes, self.owners = {}, {}  # by pod; an owner is a workload's UID
        self.dead_nodes, self.upstream_is_down, self.reaches_pods = set(), False, True
        self.may_forward_ports, self.silent_resolvers = False, set()
        self.queried_until = 0  # when old pods stop getting queries; None if nothing shows that
        self.on_the_way = lambda question, answer, timeout: answer(question)
        self.traffic = {}  # how often clients ask for each name, in any one sample
        self.is_awake, self.wake_at, self.seen = False, None, {}
        self.endpoints_lag = 0  # for how many more ticks no new pod becomes an endpoint
        self.heard_of = set()
        self.after_tick, self.show_progress = lambda: None, lambda _: None
        self.peer_copy = self.published = None
        self.before_stop = lambda pod, grace: None
        self.tenants, self.reads_all_relations = {}, True  # what each application asks for
        self.put(thing("Namespace", names.NAMESPACE))
        api = {"clusterIP": API_ADDRESS}
        self.put(thing("Service", "kubernetes", namespace="default", spec=api))
        for manifest in installed:
            self.put(manifest)
        for _ in range(3):
            self.tick()

    # The hook

    def connect(self, holder="application app", skew=0):
        client = ModelClient(self, skew)
        network, forwarded = ModelNetwork(self), ModelNetwork(self, is_forwarded=True)
        lease = Lease(client, self, holder)
        return Dependencies(client, self, lease, lambda: True, network, lambda *_: forwarded)

    def intent(self, options, install=1):
        asked = (
            RecordRequest(number, name, each if isinstance(each, str) else json.dumps(each))
            for number, (name, each) in enumerate(self.tenants.items())
        )
        requests = RecordRequests(tuple(asked), self.reads_all_relations)
        return Intent(
            options, "model", "app/0", install, self.peer_copy, "", True, record_requests=requests
        )

    def hook(self, options, install=1, request=None, crash_after=None):
        """Run a hook, and return its status. It dies after `crash_after` writes."""
        intent = replace(self.intent(options, install), has_watcher=self.is_awake and not request)
        session = ModelSession(self, intent, crash_after)
        return status_of(session, session.reconcile(request).findings)

    @property
    def would_wake(self):
        """Whether the time has come, or something has changed that a watcher sees."""
        return (
            self.wake_at is not None and self.now >= self.wake_at
        ) or self._watched() != self.seen

    def _watched(self):
        ours = {key: each for key, each in self.objects.items() if names.OWNED in labels_of(each)}
        ours = {
            key: each for key, each in ours.items() if key != Key("EndpointSlice", names.SERVERS)
        }
        return ours, self.service, self.endpoints(), self.endpoints(names.SERVERS)

    def run(self, action, options, install=1, /, crash_after=None, **parameters):
        """Run an action, and return its results, with its failure among them if it has one."""
        session = ModelSession(self, self.intent(options, install), crash_after)
        with session:
            reply = actions.run(action, session, defaults_of(action) | parameters)
        return reply.values | ({"failure": reply.failure} if reply.failure else {})

    @property
    def record(self):
        return stored_record.read(self.objects[RECORD], {}) if RECORD in self.objects else None

    def monotonic(self):
        assert len(self.writes) < 200, f"the hook does not come to rest: {self.writes[-8:]}"
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def spend(self, seconds):
        """Requests and questions take no time here. They do in `TimedWorld`."""

    def repeat(self, seconds, work):
        pass

    def wait_for_change(self, kind, seconds):
        self.tick()

    # DNS

    @property
    def service(self):
        return self.objects.get(Key("Service", names.SERVICE))

    def endpoints(self, service=names.SERVICE):
        found = self.objects.get(Key("EndpointSlice", service), {}).get("endpoints", [])
        return [each["targetRef"]["name"] for each in found]

    def answer(self, process, question):
        """Return what a server says."""
        records = {API_NAME: (API_ADDRESS,)} | process.records
        if question.kind == "PTR":
            return Answer("NOERROR", (f"{API_NAME}.",))
        if (name := process.rewrites.get(question.name, question.name)) in records:
            return Answer("NOERROR", records[name])
        if name.endswith(".cluster.local"):
            return Answer("NXDOMAIN")
        if self.silent_resolvers.issuperset(process.upstreams):
            return Answer("no reply")
        if MISTYPED_UPSTREAM in process.upstreams or self.upstream_is_down:
            return Answer("SERVFAIL")
        return Answer("NXDOMAIN", is_recursive=True)

    def log_of(self, pod):
        process = self.processes.get(pod)
        if not process or not re.search(r"^\s*log$", process.config, re.M):
            return []
        line = '[INFO] 10.1.9.9:4000 - 1 "A IN {}. udp 40 false 512" NOERROR qr,rd 80 0.001s'
        return [line.format(name) for name, count in self.traffic.items() for _ in range(count)]

    def answering(self):
        """Return the servers behind the DNS Service, or its caches, that give the right answer."""
        running = set(self.behind(self.service["spec"]["clusterIP"]) if self.service else ())
        for cache in [name for name in running if self.processes[name].forwards_to]:
            running = running - {cache} | set(self.behind(self.processes[cache].forwards_to))
        servers = (name for name in running if not self.processes[name].relays_to)
        return {name for name in servers if API_NAME not in self.processes[name].records}

    def behind(self, address):
        """Return the pods that get queries sent to a Service.

        With no ready endpoint, kube-proxy takes those that are listed as terminating but serving.
        """
        services = [each for each in self.all("Service") if each["spec"]["clusterIP"] == address]
        ports = [port for each in services for port in each["spec"].get("ports", ())]
        targets = [p["targetPort"] for p in ports if (p["port"], p["protocol"]) == (53, "UDP")]
        if not any(target in (53, "dns", "udp-53") for target in targets):
            return []
        name = name_of(services[0])
        kept = self.objects.get(Key("EndpointSlice", f"cluster-dns-drain-{name}-ipv4"), {})
        addresses = [each["addresses"][0] for each in kept.get("endpoints", ())]
        ready = [pod for pod in self.endpoints(name) if pod in self.processes]
        return ready or [pod for pod, each in self.processes.items() if each.address in addresses]

    # Deleting

    def remove_failed_pods(self):
        for pod in self.all("Pod"):
            if pod["status"].get("phase") == "Failed":
                self.delete(key_of(pod))

    def remove(self, key, keeps_pods=False, grace=None):
        if key.kind == "ReplicaSet":
            for pod in [pod for pod in self.all("Pod") if owner_of(pod).get("name") == key.name]:
                self.release(pod) if keeps_pods else self.stop(pod)
        elif key.kind == "Job" and key in self.objects:
            self._end_job(self.objects[key])
        elif key.kind == "Pod" and key in self.objects:
            self.stop(self.objects[key], grace)
        elif key in self.objects:
            for pod in self.pods_of(self.objects[key]) if keeps_pods else ():
                self.release(pod) if key.kind == "DaemonSet" else self.owners.pop(name_of(pod))
            self.delete(key)

    def release(self, pod):
        self.owners.pop(name_of(pod), None)
        self.update(key_of(pod), {"metadata": {"ownerReferences": []}})

    def stop(self, pod, grace=None):
        is_server = labels_of(pod).get(names.ROLE) in ("server", "draining")
        self.before_stop(pod, grace)
        self.delete(key_of(pod), grace=grace + 2 if grace else 10 if is_server else 1)

    def kill(self, pod):
        self.processes.pop(name_of(pod), None)
        self.update(key_of(pod), {"status": {"phase": "Failed", "conditions": []}})

    def pods_of(self, workload):
        uid = workload["metadata"]["uid"]
        return [pod for pod in self.all("Pod") if self.owners.get(name_of(pod)) == uid]

    def delete_leaving_pods(self, key):
        for pod in self.pods_of(self.objects.pop(key)):
            del self.owners[name_of(pod)]

    def delete_pods_first(self, key):
        self.update(key, {"metadata": {"finalizers": [FOREGROUND]}})
        self.delete(key)

    def clear_finalizers(self, key):
        self.update(key, {"metadata": {"finalizers": None}})
        if is_deleted(self.objects[key]):
            self.delete(key)

    # The controllers

    def tick(self):
        self.now += self.tick_seconds
        self.run_controllers()

    def run_controllers(self):
        for name in NODES:
            labels = {"kubernetes.io/os": "linux"}
            ready = {"type": "Ready", "status": str(name not in self.dead_nodes)}
            self.objects[Key("Node", name)] = thing(
                "Node", name, labels, status={"conditions": [ready]}
            )
        for pod in self.all("Pod"):
            self._run(pod)
        for workload in self.all(*WORKLOADS):
            self._control(workload)
        for job in self.all("Job"):
            self._run_job(job)
        self._autoscale()
        self._collect_garbage()
        self._list_endpoints()
        self.after_tick()

    def _run(self, pod):
        """Be the scheduler, the kubelet and the node controller."""
        key, node = key_of(pod), pod["spec"].get("nodeName")
        deadline = pod["metadata"].get("deletionTimestamp")
        if node in self.dead_nodes:
            self.processes.pop(key.name, None)
            if is_ready(pod):  # ContainersReady stays as the kubelet left it
                self.update(key, {"status": {"conditions": pod["status"]["conditions"][1:]}})
            if owner_of(pod).get("kind") != "DaemonSet" and "canary" not in key.name:
                self.stop(pod)
        elif deadline:
            if datetime.fromisoformat(deadline).timestamp() <= self.now:
                self.processes.pop(key.name, None)
                del self.objects[key]
        elif key.name not in self.processes and pod["status"].get("phase") != "Failed":
            self._start(pod)

    def _start(self, pod):
        key, spec = key_of(pod), pod["spec"]
        self.update(key, {"spec": {"nodeName": spec.get("nodeName") or self._live_nodes()[0]}})
        image = spec["containers"][0]["image"]
        if "absent" in image:
            waiting = {"waiting": {"reason": "ErrImagePull"}}
            self.update(key, {"status": {"containerStatuses": [self._container(image, waiting)]}})
            return
        volumes = [
            each
            for v in spec.get("volumes", ())
            for each in v.get("projected", {}).get("sources", [v])
        ]
        sources = [each["configMap"] for each in volumes if "configMap" in each]
        configmaps = {s["name"]: self.objects.get(Key("ConfigMap", s["name"])) for s in sources}
        if not all(configmaps.values()):
            return
        address = str(ip_address("10.1.0.2") + next(self.numbers) % 65_000)
        self.processes[key.name] = read_process(pod, configmaps.values(), address)
        kinds = ["Ready"] * (not spec.get("readinessGates")) + ["ContainersReady"]
        since = {"status": "True", "lastTransitionTime": timestamp(self.now)}
        status = {"podIPs": [{"ip": address}], "conditions": [{"type": k, **since} for k in kinds]}
        running = self._container(image, {"running": {"startedAt": timestamp(self.now)}})
        running |= {"name": spec["containers"][0].get("name", ""), "ready": True}
        self.update(key, {"status": status | {"containerStatuses": [running]}})

    @staticmethod
    def _container(image, state):
        return {"name": "dns", "image": image, "ready": False, "restartCount": 0, "state": state}

    def _live_nodes(self):
        return [node for node in NODES if node not in self.dead_nodes]

    def _control(self, workload):
        """Surge, and never go below the wanted number of ready pods."""
        key = key_of(workload)
        if is_deleted(workload) or workload["spec"].get("paused"):
            return
        wanted = wanted_pods(workload)
        version = hashlib.sha1(json.dumps(workload["spec"]["template"]).encode()).hexdigest()[:10]
        for pod in self.all("Pod"):
            self._claim(workload, version, pod)
        mine = [
            pod
            for pod in self.pods_of(workload)
            if not is_deleted(pod) and pod["status"].get("phase") != "Failed"
        ]
        stays = workload["spec"].get("updateStrategy", {}).get("type") == "OnDelete"
        new = [pod for pod in mine if stays or labels_of(pod)["version"] == version]
        places = [node for node in NODES if node not in {pod["spec"]["nodeName"] for pod in new}]
        if key.kind == "Deployment":
            places = (self._live_nodes() * wanted)[len(new) : wanted]
        for node in places if wanted else []:
            self._create_pod(workload, version, node)
        new.sort(key=lambda pod: not is_ready(pod))
        old = sorted((pod for pod in mine if pod not in new), key=lambda pod: not is_ready(pod))
        available = 0 if workload["spec"].get("minReadySeconds") else sum(map(is_ready, new))
        needed = max(wanted - available, 0)
        for pod in new[wanted:] + old[min(needed, sum(map(is_ready, old))) :]:
            self.stop(pod)
        seen = {"observedGeneration": workload["metadata"]["generation"]}
        seen["readyReplicas"] = sum(map(is_ready, mine))
        self.update(key, {"status": seen | {"desiredNumberScheduled": wanted}})

    def _claim(self, workload, version, pod):
        """A Deployment adopts a ReplicaSet's pods, but a bare pod only if it is of its template."""
        name, labels, uid = name_of(pod), labels_of(pod), workload["metadata"]["uid"]
        if not selects(workload["spec"]["selector"]["matchLabels"], pod):
            if self.owners.get(name) == uid:
                del self.owners[name]
        elif name not in self.owners and not re.search("canary|relay|test", name):
            if not owner_of(pod) and (
                workload["kind"] == "DaemonSet" or labels["version"] == version
            ):
                self.update(key_of(pod), {"metadata": self._owned_by(workload, version)})
            if owner_of(self.objects[key_of(pod)]).get("kind") in ("ReplicaSet", "DaemonSet"):
                self.owners[name] = uid

    @staticmethod
    def _owned_by(workload, version):
        owner = {"kind": "ReplicaSet", "name": f"{name_of(workload)}-{version}"}
        if workload["kind"] == "DaemonSet":
            owner = {"kind": "DaemonSet", "name": name_of(workload)}
        return {"ownerReferences": [owner | {"controller": True}]}

    def _create_pod(self, workload, version, node):
        template, name = workload["spec"]["template"], f"{name_of(workload)}-{next(self.numbers)}"
        labels = labels_of(template) | {"version": version}
        spec = template["spec"] | {"nodeName": node}
        pod = thing("Pod", name, labels, template["metadata"].get("annotations"), spec=spec)
        pod["metadata"] |= self._owned_by(workload, version)
        self.owners[name] = workload["metadata"]["uid"]
        self.put(pod)

    def _run_job(self, job):
        made = datetime.fromisoformat(job["metadata"]["creationTimestamp"]).timestamp()
        if self.now > made + job["spec"]["activeDeadlineSeconds"]:
            self._end_job(job)
        elif not job["status"]:
            self.update(key_of(job), {"status": {"active": 1}})
            template = job["spec"]["template"]
            for _ in range(job["spec"]["parallelism"]):
                name, marks = f"{name_of(job)}-{next(self.numbers)}", template["metadata"]
                pod = thing(
                    "Pod", name, marks["labels"], marks.get("annotations"), spec=template["spec"]
                )
                owner = {"kind": "Job", "name": name_of(job), "controller": True}
                self.put(merged(pod, {"metadata": {"ownerReferences": [owner]}}))
                self._start(self.objects[Key("Pod", name)])

    def _end_job(self, job):
        self.delete(key_of(job))
        for each in self.all("Pod", "ConfigMap"):
            if owner_of(each).get("name") == name_of(job):  # as is the ConfigMap that owns a canary
                self.delete(key_of(each), grace=each["kind"] == "Pod")

    def open_gate(self, key):
        [ready] = self.objects[key]["status"]["conditions"]
        self.update(key, {"status": {"conditions": [ready | {"type": "Ready"}, ready]}})

    def _autoscale(self):
        """An HPA does nothing at zero replicas."""
        for spec in (each["spec"] for each in self.all("HorizontalPodAutoscaler")):
            key = Key("Deployment", spec["scaleTargetRef"]["name"])
            if key in self.objects and 0 < wanted_pods(self.objects[key]) < spec["minReplicas"]:
                self.edit(
                    key, {"spec": {"replicas": spec["minReplicas"]}}, "kube-controller-manager"
                )

    def _collect_garbage(self):
        kept = set()
        for workload in self.all(*WORKLOADS):
            if FOREGROUND not in workload["metadata"].get("finalizers", ()):
                kept.add(workload["metadata"]["uid"])
            elif not self.pods_of(workload):
                self.clear_finalizers(key_of(workload))
        for pod in self.all("Pod"):
            is_ours = labels_of(pod).get(names.ROLE) == "draining"
            if (
                name_of(pod) in self.owners
                and self.owners[name_of(pod)] not in kept
                and not is_ours
            ):
                self.stop(pod)

    def _list_endpoints(self):
        self.endpoints_lag = max(self.endpoints_lag - 1, 0)
        services = {name_of(each): each for each in self.all("Service")}
        for each in self.all("EndpointSlice"):
            if names.SLICE_MANAGER not in labels_of(each) and name_of(each) not in services:
                self.delete(key_of(each))
        ready = list(filter(is_ready, self.all("Pod")))
        self.heard_of = self.heard_of if self.endpoints_lag else set(map(name_of, ready))
        addresses = {
            name_of(pod): [each["ip"] for each in pod["status"].get("podIPs", ())] for pod in ready
        }
        for name, service in services.items():
            selector = service["spec"].get("selector")
            pods = [name_of(p) for p in ready if selects(selector, p)]
            pods = [pod for pod in pods if pod in self.heard_of]
            endpoints = [
                {"targetRef": {"name": pod}, "conditions": {}, "addresses": addresses[pod]}
                for pod in pods
            ]
            labels = labels_of(service) | {names.SLICE_OF: name}
            if self.objects.get(Key("EndpointSlice", name), {}).get("endpoints") != endpoints:
                self.put(thing("EndpointSlice", name, labels, endpoints=endpoints))
