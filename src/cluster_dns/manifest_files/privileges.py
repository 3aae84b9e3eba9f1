"""What a pod may do and read. Manifests from a pull request must not add to that."""

import json
from collections.abc import Iterator

from cluster_dns.manifest_files.reading import Path
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json

Privilege = tuple[str, Path]  # what it is, and where in the pod's template it is granted

# What a runtime gives a container that drops none.
_DEFAULT_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_RAW"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_HARMLESS_VOLUMES = ("name", "configMap", "emptyDir", "downwardAPI", "projected")
_OF_THE_POD = ("hostNetwork", "hostPID", "hostIPC", "runtimeClassName", "resourceClaims")
_OF_SECURITY = ("privileged", "procMount", "seLinuxOptions", "appArmorProfile", "windowsOptions")
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"


def _setting(field: str, value: object) -> str:
    return field if value is True else f"{field} {json.dumps(value, sort_keys=True)}"


def _of_volume(volume: Json, is_written: bool) -> Iterator[str]:
    for source in (volume, *volume.get("projected", {}).get("sources", ())):
        for kind, settings in source.items():
            if kind == "secret":
                # The API server reads one of these, by the kind of volume, and drops the other.
                yield from (
                    f"Secret {settings[f]}" for f in ("secretName", "name") if f in settings
                )
            elif kind == "hostPath":
                yield f"the host path {settings.get('path')}"
                yield from [f"write access to {settings.get('path')}"] if is_written else ()
            elif kind not in _HARMLESS_VOLUMES:
                yield f"a volume of {_setting(kind, settings)}"


def _of_security(context: Json) -> Iterator[str]:
    """Yield what a container's security context allows, with its pod's merged into it."""
    for field in (*_OF_SECURITY, "sysctls", "supplementalGroups"):
        if context.get(field) and context[field] not in ("Default", {"type": "RuntimeDefault"}):
            yield _setting(field, context[field])
    if context.get("allowPrivilegeEscalation") is not False:
        yield "allowPrivilegeEscalation"
    if context.get("runAsUser") == 0:
        yield "runAsUser 0"
    if not context.get("runAsUser") and not context.get("runAsNonRoot"):
        yield "the right to run as root"
    profile = context.get("seccompProfile", {"type": "Unconfined"})
    if profile.get("type") != "RuntimeDefault":
        yield _setting("seccompProfile", profile)
    added, dropped = (
        {each.upper().removeprefix("CAP_") for each in context.get("capabilities", {}).get(way, ())}
        for way in ("add", "drop")
    )
    kept = set() if "ALL" in dropped else _DEFAULT_CAPABILITIES - dropped
    yield from (f"the capability {each}" for each in sorted(added) + sorted(kept))


def _of_container(container: Json, spec: Json) -> Iterator[Privilege]:
    context = spec.get("securityContext", {}) | container.get("securityContext", {})
    yield from ((each, ("securityContext",)) for each in _of_security(context))
    for number, variable in enumerate(container.get("env", ())):
        if "secretKeyRef" in (source := variable.get("valueFrom", {})):
            yield f"Secret {source['secretKeyRef'].get('name')}", ("env", number)
    for number, source in enumerate(container.get("envFrom", ())):
        if isinstance(secret := source.get("secretRef"), dict):
            yield f"Secret {secret.get('name')}", ("envFrom", number)
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        for way in ("httpGet", "tcpSocket"):
            if host := container.get(probe, {}).get(way, {}).get("host"):
                yield f"a probe that has the kubelet ask {host}", (probe,)


def account_of(spec: Json) -> str:
    return str(spec.get("serviceAccountName") or spec.get("serviceAccount") or "default")


def _of_pod(template: Json) -> Iterator[Privilege]:
    spec = template["spec"]
    yield f"ServiceAccount {account_of(spec)}", ("spec", "serviceAccountName")
    if spec.get("automountServiceAccountToken") is not False:
        yield "its account's token", ("spec", "automountServiceAccountToken")
    if spec.get("hostUsers") is not False:
        yield "the host's users", ("spec", "hostUsers")
    yield from ((_setting(f, spec[f]), ("spec", f)) for f in _OF_THE_POD if spec.get(f))
    for name, value in manifests.annotations(template).items():
        if name.startswith(_APPARMOR) and value != "runtime/default":
            yield f"the AppArmor profile {value}", ("metadata", "annotations", name)
    for number, secret in enumerate(spec.get("imagePullSecrets", ())):
        yield f"the pull secret {secret.get('name')}", ("spec", "imagePullSecrets", number)


def _of_template(template: Json) -> Iterator[Privilege]:
    yield from _of_pod(template)
    spec, written = template["spec"], set()
    for field in ("containers", "initContainers"):
        for number, container in enumerate(spec.get(field, ())):
            written |= {
                m["name"] for m in container.get("volumeMounts", ()) if not m.get("readOnly")
            }
            for what, path in _of_container(container, spec):
                yield what, ("spec", field, number, *path)
    for number, volume in enumerate(spec.get("volumes", ())):
        for what in _of_volume(volume, volume["name"] in written):
            yield what, ("spec", "volumes", number)


def gained(template: Json, present: Json) -> list[Privilege]:
    """Return what a pod of this template would have, and the present pods do not."""
    held = {what for what, _ in _of_template(present)}
    return [(what, path) for what, path in _of_template(template) if what not in held]
