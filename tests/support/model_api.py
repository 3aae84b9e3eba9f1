"""A model of the API server, with the interface of `kube.client.Cluster`.

Stored objects are replaced and never changed, so they can be handed out without copying.
"""

import itertools
from datetime import UTC, datetime

from cluster_dns.kube.connection import ConflictError, RefusedError, TransientError
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.objects.writes import Verb
from cluster_dns.state_machine.applying.drift import as_if_applied

HOLDS = {
    "equal": lambda found, wanted: found == wanted,
    "not_equal": lambda found, wanted: found != wanted,
    "in_": lambda found, wanted: found in wanted,
    "exists": lambda found, _: found is not None,
    "not_exists": lambda found, _: found is None,
}


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    new = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        new[key] = merged(new.get(key), value)
    return {key: value for key, value in new.items() if value is not None}


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class CrashError(BaseException):
    """The hook dies."""


class ModelApi:
    time_to_sweep, credentials = 100, None

    def __init__(self):
        self.now, self.objects, self.numbers = 100_000.0, {}, itertools.count()
        self.writes, self.crash_after = [], None
        self.fault_of = lambda verb, kind, name: None  # the status that a request fails with
        self.before_change = self.before_save = lambda _: None

    def put(self, manifest):
        key = key_of(manifest)
        old = self.objects.get(key, {"metadata": {}})
        spec = dict(manifest.get("spec", {}))
        if key.kind == "Deployment":
            spec.setdefault("replicas", old.get("spec", {}).get("replicas", 1))
        if key.kind == "Service":
            address = spec.setdefault("clusterIP", "10.152.183.200")
            spec |= {"clusterIPs": [address], "ipFamilies": ["IPv4"]}
        given = {
            "generation": old["metadata"].get("generation", 0) + (old.get("spec", {}) != spec),
            "uid": old["metadata"].get("uid", str(next(self.numbers))),
            "resourceVersion": str(next(self.numbers)),
            "creationTimestamp": old["metadata"].get("creationTimestamp", timestamp(self.now)),
            "namespace": key.namespace,
        }
        kept = ("deletionTimestamp", "finalizers")
        given |= {field: old["metadata"][field] for field in kept if field in old["metadata"]}
        live = {"status": old.get("status", {})} | manifest | ({"spec": spec} if spec else {})
        self.objects[key] = live | {"metadata": manifest["metadata"] | given}

    def update(self, key, patch):
        """Change an object as a controller would, taking no field from anyone."""
        self.objects[key] = merged(self.objects[key], patch)

    def edit(self, key, patch):
        """Change an object's spec as a person would, who then owns it."""
        live = merged(self.objects[key], patch)
        owners = [
            each | {"fieldsV1": merged(each["fieldsV1"], {"f:spec": None})}
            for each in live["metadata"].get("managedFields", [])
        ]
        self.put(merged(live, {"metadata": {"managedFields": owners}}))

    def delete(self, key, grace=0):
        metadata = self.objects[key]["metadata"]
        if not grace and not metadata.get("finalizers"):
            del self.objects[key]
        elif "deletionTimestamp" not in metadata:
            self.update(key, {"metadata": {"deletionTimestamp": timestamp(self.now + grace)}})

    def all(self, *kinds):
        return [each for key, each in self.objects.items() if key.kind in kinds]

    # What the charm calls

    def _may(self, verb, kind, name=""):
        request = f"{verb} {kind} {name}".strip()
        if (code := self.fault_of(verb, kind, name)) == 403:
            raise RefusedError(
                403, Message.FORBIDDEN(request=request, reason="no", remedy="allow it")
            )
        if code:
            raise TransientError(f"{code} on {request}")

    def get(self, key):
        self._may("get", key.kind, key.name)
        return self.objects.get(key)

    def each(self, kind, labels=None, namespace=names.NAMESPACE, follow=False):
        self._may("list", kind)
        return [
            each
            for each in self.all(kind)
            if namespace in ("*", each["metadata"]["namespace"])
            if all(
                HOLDS[operator.op_name](manifests.labels(each).get(label), operator.value)
                for label, operator in (labels or {}).items()
            )
        ]

    def first(self, kind, count):
        self._may("list", kind)
        return self.all(kind)[:count]

    def count(self, kind):
        return len(self.all(kind))

    def kubelet_settings(self, node):
        raise TransientError("the model has no kubelet")

    def log(self, pod, container, lines):
        return []

    def denies_deleting(self, key):
        return bool(self.all("ValidatingAdmissionPolicyBinding"))

    def _wrote(self, what):
        self.writes.append(what)
        if len(self.writes) == self.crash_after:
            raise CrashError

    def save(self, configmap, as_read):
        self._may("save", "ConfigMap", key_of(configmap).name)
        if self.objects.get(key_of(configmap)) is not as_read:
            raise ConflictError("it has changed")
        self.before_save(configmap)
        self.put(merged(as_read, configmap) | {"binaryData": configmap["binaryData"]})
        self._wrote(key_of(configmap).name)
        return self.objects[key_of(configmap)]

    def create(self, manifest):
        if manifest["kind"] != "Event" and key_of(manifest) not in self.objects:
            self.put(manifest)

    def make(self, change):
        self.before_change(change)
        verb, key, body = change.verb, change.key, change.body
        self._may(verb, key.kind, key.name)
        if verb is Verb.APPLY:
            if key.kind == "Deployment" and "selector" not in body.get("spec", {}):
                # It leaves out the fields that someone has edited, so those stay.
                body = body | {"spec": merged(self.objects[key]["spec"], body.get("spec", {}))}
            self.put(as_if_applied(body))
        elif verb is Verb.CREATE:
            self.create(body)
        elif verb is Verb.PATCH:
            self.put(merged(self.objects[key], body))
        elif verb in (Verb.DELETE, Verb.SWEEP):
            self.remove(verb, key, body)
        self._wrote(str(change))
