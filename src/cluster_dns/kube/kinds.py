"""The kinds of object that the charm handles, as lightkube resources."""

import functools
from typing import Any

from lightkube.core import resource

_RBAC, _ADMISSION = "rbac.authorization.k8s.io/v1", "admissionregistration.k8s.io/v1"
# The API version and plural of each kind, and whether it lives in a namespace.
KINDS = {
    "ClusterRole": (_RBAC, "clusterroles", False),
    "ClusterRoleBinding": (_RBAC, "clusterrolebindings", False),
    "ConfigMap": ("v1", "configmaps", True),
    "DaemonSet": ("apps/v1", "daemonsets", True),
    "Deployment": ("apps/v1", "deployments", True),
    "EndpointSlice": ("discovery.k8s.io/v1", "endpointslices", True),
    "Event": ("v1", "events", True),
    "Namespace": ("v1", "namespaces", False),
    "Node": ("v1", "nodes", False),
    "Pod": ("v1", "pods", True),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "PodMetrics": ("metrics.k8s.io/v1beta1", "pods", True),
    "Role": (_RBAC, "roles", True),
    "RoleBinding": (_RBAC, "rolebindings", True),
    "Service": ("v1", "services", True),
    "ServiceAccount": ("v1", "serviceaccounts", True),
    "ValidatingAdmissionPolicy": (_ADMISSION, "validatingadmissionpolicies", False),
    "ValidatingAdmissionPolicyBinding": (_ADMISSION, "validatingadmissionpolicybindings", False),
}
_VERBS = ["delete", "deletecollection", "get", "global_list", "list", "patch", "post", "watch"]


@functools.cache
def resource_for(kind: str, action: str | None = None) -> Any:
    """A lightkube resource whose objects are dictionaries, which keeps fields that it lacks."""
    api_version, plural, namespaced = KINDS[kind]
    group, _, version = api_version.rpartition("/")
    info = resource.ApiInfo(
        resource.ResourceDef(group, version, kind), plural, _VERBS, None, action
    )
    base = resource.NamespacedResourceG if namespaced else resource.GlobalResource
    return type(kind, (base, dict), {"_api_info": info})
