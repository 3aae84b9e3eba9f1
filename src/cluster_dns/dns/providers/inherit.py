"""Read the settings out of a DNS pod's spec and ConfigMaps, the charm's own or anyone's."""

import copy
import posixpath
import re
from collections.abc import Mapping

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.providers.base import visible_files
from cluster_dns.dns.providers.scaler import read_scaler
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.rules import Rules
from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.objects import installers, manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.state.observed import HPA, is_running
from cluster_dns.model.state.record import Predecessor
from cluster_dns.model.state.revision import OWN_CONFIG, ContainerLaunch, Revision, ServerConfig

LIVE_KEYS = ("NodeHosts",)  # k3s rewrites this one as nodes come and go
_POD_FIELDS = (
    *("affinity", "dnsConfig", "dnsPolicy", "hostAliases", "imagePullSecrets", "nodeSelector"),
    *("priorityClassName", "tolerations", "topologySpreadConstraints"),
)
_CONTAINER_FIELDS = ("env", "envFrom", "ports", "volumeMounts", "workingDir")


class UnreadableError(Exception):
    pass


def source_digest(configmap: Json) -> str:
    """Return a hash of the ConfigMap, to tell later whether someone has edited it."""
    data = {k: v for k, v in configmap.get("data", {}).items() if k not in LIVE_KEYS}
    return manifests.digest([data, configmap.get("binaryData", {})])


def _paths(volume: Json, items: list[Json], mounts: list[Json]) -> dict[str, str]:
    found = {}
    for mount in (mount for mount in mounts if mount["name"] == volume["name"]):
        for item in items:
            inner = posixpath.relpath(item["path"], mount.get("subPath") or ".")
            if not inner.startswith(".."):
                found[posixpath.normpath(f"{mount['mountPath']}/{inner}")] = item["key"]
    return found


def _copy_files(
    inherited: ServerConfig, configmaps: Mapping[str, Json], main_path: str, needs_config: bool
) -> ServerConfig:
    """Point volumes at the charm's ConfigMap, where the one they name may go with its manager."""
    pod, mounts = copy.deepcopy(inherited.pod), inherited.container.get("volumeMounts", [])
    files: dict[str, str] = {}
    binary: dict[str, str] = {}
    paths: dict[str, str] = {}
    for volume, source in manifests.configmap_sources(pod):
        name = source["name"]
        configmap = configmaps.get(name, {"metadata": {}})
        keys = [*configmap.get("data", {}), *configmap.get("binaryData", {})]
        items = source.get("items") or [{"key": key, "path": key} for key in keys]
        # Where the main file is optional, the ConfigMap that would hold it may be empty as yet.
        would_hold = [] if needs_config else [{"key": "", "path": posixpath.basename(main_path)}]
        if not inherited.source and main_path in _paths(volume, items + would_hold, mounts):
            inherited = inherited.replace(source=name, source_digest=source_digest(configmap))
        elif name != inherited.source and (
            source.get("optional") or not installers.marked_by(configmap)
        ):
            continue  # the operator's own, which stays live
        prefix = "" if name == inherited.source else f"{name}."
        items = [item | {"key": prefix + item["key"]} for item in items if item["key"] in keys]
        for part, into in (("data", files), ("binaryData", binary)):
            found = {prefix + key: value for key, value in configmap.get(part, {}).items()}
            into |= {item["key"]: found[item["key"]] for item in items if item["key"] in found}
        paths |= _paths(volume, items, mounts)
        source |= {"name": OWN_CONFIG, "items": items}
        if all(item["key"] == item["path"] for item in items):
            del source["items"]
        live = [item for item in items if item["key"] in LIVE_KEYS]
        if live and "configMap" in volume:
            # The later source wins while it exists; without it, the copy serves.
            original = {"name": name, "optional": True, "items": live}
            ours = {k: v for k, v in volume.pop("configMap").items() if k != "defaultMode"}
            if "items" in ours:
                ours["items"] = [item for item in items if item not in live]
            volume["projected"] = {"sources": [{"configMap": ours}, {"configMap": original}]}
    return inherited.replace(pod=pod, files=files, binary=binary, paths=paths)


def launch_of(container: Json) -> Json:
    """Return the container's program and security context.

    The rest of its command is read as arguments, which mean the same.
    """
    found = {"command": container.get("command", [])[:1]}
    found["securityContext"] = container.get("securityContext", {})
    return {field: value for field, value in found.items() if value}


def read(template: Json, configmaps: Mapping[str, Json], port: int) -> ServerConfig:
    """Return the settings of a DNS pod template, or raise if it runs no known provider.

    `port` is the one to which the DNS Service sends queries.
    """
    spec = template["spec"]
    provider = next((each for each in PROVIDERS.values() if each.recognise(spec)), None)
    if not provider:
        raise UnreadableError("it runs neither CoreDNS nor kube-dns")
    containers = provider.recognise(spec)
    resolver = containers[provider.resolver]
    mounted = {mount["name"] for mount in resolver.get("volumeMounts", [])}
    container = {field: resolver[field] for field in _CONTAINER_FIELDS if field in resolver}
    if "ports" in container:  # a host port would keep the new pod off the old one's node
        kept = ("name", "containerPort", "protocol")
        container["ports"] = [{k: p[k] for k in kept if k in p} for p in container["ports"]]
    others = [c for c in spec["containers"] if c not in containers.values()]
    left = [FactKey(FactKind.CONTAINER, c["name"]) for c in others + spec.get("initContainers", [])]
    host_ports = (each["hostPort"] for each in resolver.get("ports", []) if each.get("hostPort"))
    left += [FactKey(FactKind.HOST_PORT, str(each)) for each in host_ports]
    inherited = ServerConfig(
        provider.name,
        images={name: each["image"] for name, each in containers.items()},
        resources={name: each.get("resources", {}) for name, each in containers.items()},
        container=container | {"args": manifests.arguments(resolver)},
        pod={field: spec[field] for field in _POD_FIELDS if field in spec}
        | {"volumes": [volume for volume in spec.get("volumes", []) if volume["name"] in mounted]},
        labels=installers.portable_marks(manifests.labels(template)),
        annotations=installers.portable_marks(manifests.annotations(template)),
        left_behind=tuple(dict.fromkeys(left)),
        launch=ContainerLaunch(
            spec.get("securityContext", {}),
            {name: launch_of(each) for name, each in containers.items()},
        ),
    )
    main_path = provider.config_path(inherited.container)
    inherited = _copy_files(inherited, configmaps, main_path, provider.needs_config)
    if provider.needs_config and inherited.paths.get(main_path) not in inherited.files:
        raise UnreadableError(f"no ConfigMap holds its {main_path}")
    try:
        domain = provider.domain(containers, with_live_files(inherited, configmaps), port)
        return inherited.replace(domain=domain)
    except InputError:
        return inherited  # rendering says what is wrong with it, unless `corefile` replaces it


def config_of(revision: Revision) -> ServerConfig | None:
    """Read one of the charm's own revisions as if it were anyone's."""
    port = int(manifests.annotations(revision.template).get(names.PORT, 53))
    try:
        return read(revision.template, {key_of(revision.config).name: revision.config}, port)
    except UnreadableError:
        return None


def with_live_files(inherited: ServerConfig, configmaps: Mapping[str, Json]) -> ServerConfig:
    """Add the files that the pod sees of ConfigMaps that were not copied, as they are now."""
    files, paths = dict(inherited.files), dict(inherited.paths)
    for volume, source in manifests.configmap_sources(inherited.pod):
        data = configmaps.get(source["name"], {}).get("data", {})
        items = source.get("items") or [{"key": key, "path": key} for key in data]
        mounts = inherited.container.get("volumeMounts", [])
        for path, key in _paths(volume, items, mounts).items():
            if key in data:
                paths[path], files[path] = path, data[key]
    return inherited.replace(files=files, paths=paths)


def live_paths(config: ServerConfig) -> set[str]:
    """Return the paths that a Corefile reads from ConfigMaps which were not copied."""
    sources = manifests.configmap_sources(config.pod)
    volumes = {volume["name"] for volume, source in sources if source["name"] != OWN_CONFIG}
    mounts = (each for each in config.container.get("volumeMounts", ()) if each["name"] in volumes)
    folders = tuple(each["mountPath"] for each in mounts)
    corefile = PROVIDERS[config.provider].config_path(config.container)
    lines = re.findall(
        r"^\s*(?:import|hosts|file)\s+(\S+)", visible_files(config).get(corefile, ""), re.M
    )
    paths = {posixpath.join(posixpath.dirname(corefile), each) for each in lines if "/" in each}
    copied = {path for path, key in config.paths.items() if key not in LIVE_KEYS}
    return {path for path in paths if path.startswith(folders)} - copied


def served_by(revision: Revision, port: int) -> Rules:
    """Return what one of the charm's own revisions answers."""
    config = config_of(revision)
    try:
        return PROVIDERS[revision.provider].read(config, port) if config else Rules()
    except InputError:
        return Rules()


def from_predecessor(
    saved: Predecessor, live: Mapping[str, Json], replicas: int, port: int
) -> ServerConfig:
    """Return the settings of a predecessor, with the rule of its autoscaler.

    `live` holds the cluster's ConfigMaps, of which the autoscaler's may not have been saved.
    """
    configmaps = {key_of(m).name: m for m in saved.saved_dependencies if m["kind"] == "ConfigMap"}
    running = filter(is_running, saved.autoscalers)
    scaler = next((read_scaler(each, {**live, **configmaps}) for each in running), None)
    config = read(saved.workload["spec"]["template"], configmaps, port)
    hpa: Json = next((each["spec"] for each in saved.saved_dependencies if each["kind"] == HPA), {})
    return with_account(config.replace(replicas=replicas, scaler=scaler, hpa=hpa), saved)


def with_account(config: ServerConfig, saved: Predecessor) -> ServerConfig:
    """Add what its pods get through their ServiceAccount: pull secrets, and a cloud's identity."""
    key = Key(
        "ServiceAccount", manifests.pod_spec(saved.workload).get("serviceAccountName", "default")
    )
    if not (account := next((m for m in saved.saved_dependencies if key_of(m) == key), None)):
        return config
    secrets = config.pod.get("imagePullSecrets") or account.get("imagePullSecrets")
    marks = installers.portable_marks(manifests.annotations(account))
    marks = {k: v for k, v in marks.items() if not k.startswith(("kubectl.", "meta.helm.sh/"))}
    pod = config.pod | ({"imagePullSecrets": secrets} if secrets else {})
    return config.replace(pod=pod, account_annotations=marks)


def provider_of(workload: Json) -> str:
    """Name the provider that a workload runs, if it is one of those that can be inherited from."""
    spec = manifests.pod_spec(workload)
    return next((name for name, each in PROVIDERS.items() if each.recognise(spec)), "")
