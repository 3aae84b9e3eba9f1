"""A model cluster that works against a change, and whose client is interrupted."""

from cluster_dns.dns.questions import Answer
from cluster_dns.kube.connection import RefusedError
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.objects.writes import Create, Key
from support.busy_world import DENIED, PUBLIC, found
from support.model_api import CrashError, is_deleted, key_of, labels_of, timestamp
from support.world import World, name_of

SERVICE = Key("Service", "kube-dns")
OVER_QUOTA = "exceeded quota: pods"
COMPANY_NAME = "db.corp.example"  # which every resolver knows but PUBLIC


class TroubledWorld(World):
    def __init__(self, installed=()):
        self.end_troubles()
        self.evicted = []  # for each workload's pod that was preempted, the pod that did it
        self._writes_left, self._interruption, self._is_killed, self._away_until = 0, "", False, 0
        super().__init__(installed)
        self.may_forward_ports, self.fault_of = True, self._fault_of

    def end_troubles(self):
        self.quota, self.has_full_nodes, self.hung = None, False, set()
        self.resets_selector = False  # whether a manager undoes each edit to the Service
        self.last_to_answer = None  # the pods after whose leaving the Service all others hang

    @property
    def has_troubles(self):
        return bool(self.quota or self.hung or self.resets_selector or self.last_to_answer)

    def interrupt(self, how, at_write):
        """Have a "signal" or a "kill" come just after that write, or the API server go "away"."""
        self._interruption, self._writes_left, self._is_killed = how, at_write, False

    def without_lease(self):
        """Return the objects as they are once a dead process's Lease has run out."""
        return {key: each for key, each in self.objects.items() if key.kind != "Lease"}

    def after_write(self):
        self._writes_left -= 1
        if self._writes_left:
            return
        if self._interruption == "signal":
            raise SystemExit(130)
        self._is_killed = self._interruption == "kill"
        self._away_until = self.now + 8 * (self._interruption == "away")

    def _fault_of(self, verb, kind, name):
        if self._is_killed:
            raise CrashError
        return 503 if self.now < self._away_until else None

    def answer(self, process, question):
        if process.address in self.hung:
            return Answer("no reply")
        usual = super().answer(process, question)
        if not usual.is_recursive or question.name not in (COMPANY_NAME, "example.com"):
            return usual
        is_unknown = question.name == COMPANY_NAME and PUBLIC in process.upstreams
        return DENIED if is_unknown else found(question)

    def _is_over_quota(self):
        return self.quota is not None and len(self.all("Pod")) >= self.quota

    def admit(self, write):
        if isinstance(write, Create) and write.key.kind == "Pod" and self._is_over_quota():
            finding = Message.FORBIDDEN(request=write, reason=OVER_QUOTA, remedy="raise it")
            raise RefusedError(403, finding)

    def _control(self, workload):
        self._is_refused = False
        super()._control(workload)
        failure = {"type": "ReplicaFailure", "status": "True", "message": OVER_QUOTA}
        failure["lastTransitionTime"] = timestamp(self.now)
        [failure] = workload["status"].get("conditions") or [failure]
        if workload["kind"] == "Deployment" and not workload["spec"].get("paused"):
            self.update(key_of(workload), {"status": {"conditions": [failure] * self._is_refused}})

    def _create_pod(self, workload, version, node):
        self._is_refused = self._is_over_quota()
        if not self._is_refused:
            super()._create_pod(workload, version, node)

    def _start(self, pod):
        asked = (
            each.get("resources", {}).get("requests", {}) for each in pod["spec"]["containers"]
        )
        needs_room = any(size != "0" for each in asked for size in each.values())
        if self.has_full_nodes and needs_room and pod["spec"].get("priorityClassName"):
            self.evicted.append(name_of(pod))
        super()._start(pod)

    def run_controllers(self):
        selector = self.service["spec"]["selector"] if self.service else {}
        if self.resets_selector and "cluster-dns/role" in selector:
            self.edit(SERVICE, {"spec": {"selector": {"cluster-dns/role": None}}}, "argocd")
        super().run_controllers()
        serving = self.answering()
        if self.last_to_answer and serving and self.last_to_answer.isdisjoint(serving):
            self.hung, self.last_to_answer = {self.processes[p].address for p in serving}, None

    def working_servers(self):
        """Return the DNS pods that answer and are not being stopped, in the Service or not."""
        return {
            name_of(pod)
            for pod in self.all("Pod")
            if name_of(pod) in self.processes and not is_deleted(pod)
            if labels_of(pod).get("cluster-dns/role", "server") in ("server", "draining")
            if "cluster-dns/probe" not in labels_of(pod)
            if self.processes[name_of(pod)].address not in self.hung
        }
