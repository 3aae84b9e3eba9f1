"""The fields of a manifest that are read here, with their types. Any other is the API server's."""

from typing import Any, Required, TypedDict

Texts = dict[str, str]


class _Named(TypedDict):
    name: str


class _Marks(TypedDict, total=False):
    labels: Texts
    annotations: Texts


class _Metadata(_Marks, total=False):
    name: str
    namespace: str


class Object(TypedDict):
    apiVersion: str
    kind: str
    metadata: _Metadata


class _ConfigMap(TypedDict, total=False):
    data: Texts
    binaryData: Texts


class _Item(TypedDict):
    key: str
    path: str


class _Files(_Named, total=False):
    items: list[_Item]


class _Source(TypedDict, total=False):
    configMap: _Files
    secret: dict[str, Any]
    hostPath: Texts


class _Projected(TypedDict):
    sources: list[_Source]


class _Volume(_Named, _Source, total=False):
    projected: _Projected


class _Mount(_Named, total=False):
    mountPath: Required[str]
    subPath: str


class _ContainerPort(TypedDict, total=False):
    containerPort: Required[int]
    name: str


class _Endpoint(TypedDict, total=False):
    port: Required[int | str]
    path: str


class _Probe(TypedDict, total=False):
    httpGet: _Endpoint
    tcpSocket: _Endpoint


class _Variable(_Named, total=False):
    value: str
    valueFrom: dict[str, dict[str, Any]]


class _Security(TypedDict, total=False):
    capabilities: dict[str, list[str]]
    seccompProfile: Texts
    sysctls: list[Texts]


class _Container(_Named, total=False):
    image: Required[str]
    command: list[str]
    args: list[str]
    workingDir: str
    env: list[_Variable]
    envFrom: list[dict[str, Any]]
    ports: list[_ContainerPort]
    volumeMounts: list[_Mount]
    resources: dict[str, Any]
    securityContext: _Security
    readinessProbe: _Probe
    livenessProbe: _Probe
    startupProbe: _Probe


class _Pod(TypedDict, total=False):
    containers: Required[list[_Container]]
    initContainers: list[_Container]
    volumes: list[_Volume]
    imagePullSecrets: list[_Named]
    nodeSelector: Texts
    securityContext: _Security
    serviceAccountName: str


class _Template(TypedDict):
    metadata: _Marks
    spec: _Pod


class _WorkloadSpec(TypedDict, total=False):
    template: Required[_Template]
    replicas: int


class _Workload(TypedDict):
    spec: _WorkloadSpec


class _ServicePort(TypedDict, total=False):
    port: Required[int]
    protocol: str
    targetPort: int | str


class _ServiceSpec(TypedDict, total=False):
    selector: Texts
    ports: list[_ServicePort]


class _Service(TypedDict):
    spec: _ServiceSpec


class _Role(TypedDict, total=False):
    rules: list[dict[str, list[str]]]


class _Binding(TypedDict, total=False):
    roleRef: Required[_Named]
    subjects: list[_Named]


_RBAC = "rbac.authorization.k8s.io/v1"
# Each kind with its apiVersion, as a custom resource may have the same name.
BY_KIND: dict[str, tuple[str, type]] = {
    "ClusterRole": (_RBAC, _Role),
    "ClusterRoleBinding": (_RBAC, _Binding),
    "ConfigMap": ("v1", _ConfigMap),
    "DaemonSet": ("apps/v1", _Workload),
    "Deployment": ("apps/v1", _Workload),
    "Service": ("v1", _Service),
}
