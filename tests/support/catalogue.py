"""Outages from Kubernetes's page on debugging DNS, and from the issues of CoreDNS and installers.

Each function causes one. It may return flags for `diagnose`, if the outage is one pod's or name's.
"""

from collections.abc import Callable
from typing import NamedTuple

from lab import upstream
from lab.api import timestamp
from lab.cluster import until
from lab.queries import answers
from support import corefiles, installers
from support.broken_cluster import ADDRESS, DNS_PODS
from support.installers import corefile, thing

IGNORED_BY_THE_KUBELET = {"lab/fault": "ignore"}


class Outage(NamedTuple):
    cause: Callable
    code: str
    names: tuple  # that the report's first line must have
    is_mended: bool  # by the command in its remedy
    is_in_view: bool  # whether the `view` role can find it


OUTAGES = {}


def outage(code, *names, is_mended=False, is_in_view=True):
    def add(cause):
        OUTAGES[cause.__name__] = Outage(cause, code, names, is_mended, is_in_view)

    return add


# The client


@outage("ClientOnHostNetwork", "default/web", is_mended=True)
def client_on_the_host_network(broken):
    broken.install()
    return [broken.client(hostNetwork=True)]


@outage("ClientBypassesDns", "dnsPolicy Default", is_mended=True)
def client_with_the_policy_called_default(broken):
    broken.install()
    return [broken.client(dnsPolicy="Default")]


@outage("ClientBypassesDns", "10.1.0.53", is_mended=True)
def client_with_its_own_name_server(broken):
    broken.install()
    return [broken.client(dnsPolicy="None", dnsConfig={"nameservers": ["10.1.0.53"]})]


@outage("ClientEgressDenied", "default/only-https", is_mended=True)
def client_whose_egress_policy_omits_dns(broken):
    broken.install()
    broken.policy(
        "only-https", "default", policyTypes=["Egress"], egress=[{"ports": [{"port": 443}]}]
    )
    return [broken.client()]


@outage("NameInOtherNamespace", "kube-system", is_in_view=False)
def short_name_from_another_namespace(broken):
    broken.install()
    return [broken.client(), "--name=kube-dns"]


@outage("NameHasNoEndpoints", "default/db")
def headless_service_without_a_ready_pod(broken):
    broken.install()
    spec = {"clusterIP": "None", "selector": {"app": "db"}}
    broken.cluster.apply(thing("Service", "db", namespace="default", spec=spec))
    return [broken.client(), "--name=db"]


# The kubelet


@outage("KubeletWrongAddress", ADDRESS, "10.152.183.53", is_in_view=False)
def service_made_again_at_another_address(broken):
    moved = installers.service("kube-dns", DNS_PODS, address="10.152.183.53")
    installers.install(broken.cluster, [*installers.coredns(), moved])


@outage("KubeletWrongDomain", "cluster.local", "k8s.example", is_in_view=False)
def domain_changed_only_in_the_corefile(broken):
    broken.start(corefile().replace("cluster.local", "k8s.example"))
    until(lambda: answers(ADDRESS, "kubernetes.default.svc.k8s.example"))


# The node


@outage("ServiceTrafficFails", "from node-2 to", is_in_view=False)
def one_node_drops_service_traffic(broken):
    broken.install()
    broken.cluster.grow(3)
    broken.cluster.set_fault("node-2", "no-services")
    return ["--nodes"]


@outage("KubeProxyDown", "node-1")
def kube_proxy_cannot_start(broken):
    broken.install()
    pod = {"containers": [{"name": "proxy", "image": "absent:1"}]}
    broken.cluster.apply(installers.workload("kube-proxy", {"app": "proxy"}, pod, "DaemonSet"))
    until(lambda: "ErrImagePull" in str(broken.cluster.all("pods", "app=proxy")))
    until(
        lambda: broken.cluster.get("daemonsets", "kube-proxy")["status"]["desiredNumberScheduled"]
    )


# The Service


@outage("ServiceMissing", is_mended=True)
def service_deleted(broken):
    broken.install()
    broken.cluster.delete("services", "kube-dns")
    broken.until_unanswered()


@outage("ServicePortMissing", "UDP", is_mended=True)
def service_without_its_udp_port(broken):
    broken.install()
    broken.edit_service(ports=[{"name": "dns-tcp", "port": 53, "protocol": "TCP"}])
    broken.until_unanswered()


@outage("ServicePortMissing", "TCP", is_mended=True)
def service_without_its_tcp_port(broken):
    broken.start(service=thing("Service", "kube-dns", spec=_only_udp()))
    until(lambda: answers(ADDRESS))


def _only_udp():
    return {"clusterIP": ADDRESS, "selector": DNS_PODS, "ports": [{"port": 53, "protocol": "UDP"}]}


@outage("ServiceTargetPortWrong", "53", "1053", is_mended=True)
def pods_moved_to_an_unprivileged_port(broken):
    broken.start(port=1053)
    broken.until_ready()


@outage("ServiceSelectsNothing", "k8s-app=kube-dns", "k8s-app=coredns", is_mended=True)
def chart_labels_its_pods_differently(broken):
    broken.start(selector={"k8s-app": "coredns"})
    until(lambda: broken.cluster.get("deployments", "coredns")["status"].get("readyReplicas"))


@outage("ServiceInOtherNamespace", "default")
def pods_installed_in_another_namespace(broken):
    workload = installers.coredns(namespace="default")[-1]
    broken.cluster.apply(workload)
    broken.cluster.apply(installers.service("kube-dns", DNS_PODS))


@outage("ServiceLocalOnly", "internalTrafficPolicy")
def service_that_keeps_traffic_on_each_node(broken):
    broken.install()
    broken.cluster.grow(2)
    broken.edit_service(internalTrafficPolicy="Local")


# Network policies


@outage("IngressDenied", "kube-system/default-deny", is_mended=True)
def default_deny_of_ingress(broken):
    broken.install()
    broken.policy("default-deny", policyTypes=["Ingress"])
    broken.until_unanswered()


@outage("IngressDenied", "kube-system/only-tcp", "UDP")
def ingress_rule_that_leaves_the_protocol_out(broken):
    broken.install()
    broken.policy("only-tcp", ingress=[{"ports": [{"port": 53}]}])


@outage("IngressDenied", "kube-system/same-namespace", "default")
def ingress_only_from_the_same_namespace(broken):
    broken.install()
    broken.policy("same-namespace", ingress=[{"from": [{"podSelector": {}}]}])
    broken.until_unanswered()


@outage("ApiEgressDenied", "kube-system/no-egress", is_mended=True)
def default_deny_of_egress(broken):
    broken.policy("no-egress", policyTypes=["Egress"])
    broken.start()
    broken.until_container("running")


@outage("UpstreamEgressDenied", "kube-system/only-the-api", is_mended=True)
def egress_only_to_the_api_server(broken):
    broken.install()
    broken.policy("only-the-api", policyTypes=["Egress"], egress=[{"ports": [{"port": 6443}]}])
    until(lambda: not answers(ADDRESS, f"{next(_labels)}.example.com"))


_labels = (f"fresh-{number}" for number in range(10_000))


# The pods


@outage("WorkloadMissing")
def deployment_deleted(broken):
    broken.cluster.apply(installers.service("kube-dns", DNS_PODS))


@outage("NoReplicas", "coredns", is_mended=True)
def scaled_to_zero(broken):
    *others, deployment, service = installers.plain()
    deployment["spec"]["replicas"] = 0
    broken.cluster.apply(*others, deployment, service)


@outage("PodsNotCreated", "serviceaccount", is_mended=True)
def service_account_deleted(broken):
    broken.cluster.apply(*installers.plain()[1:])
    until(lambda: "ReplicaFailure" in str(broken.cluster.get("deployments", "coredns")["status"]))


@outage("PodUnschedulable", "unschedulable")
def every_node_cordoned(broken):
    broken.cluster.cordon("node-1")
    broken.start()
    broken.until_pod(lambda pod: "Unschedulable" in str(pod["status"]))


@outage("ImageNotPulled", "mirror.example/dns/absent:1")
def image_missing_from_the_mirror(broken):
    broken.start(image="mirror.example/dns/absent:1")
    broken.until_container("ErrImagePull")


@outage("PodCannotStart", "coredns", "not found")
def configmap_deleted(broken):
    broken.cluster.apply(*(each for each in installers.plain() if each["kind"] != "ConfigMap"))
    broken.until_container("not found")


@outage("PodOutOfMemory", "70Mi")
def killed_for_memory(broken):
    """The stand-in kubelet enforces no limit, so the status is written as a real one does."""
    *others, deployment, service = installers.plain(
        container={"resources": {"limits": {"memory": "70Mi"}}}
    )
    deployment["spec"]["template"]["metadata"]["annotations"] = IGNORED_BY_THE_KUBELET
    broken.cluster.apply(*others, deployment, service)
    ended = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": timestamp()}
    container = {"name": "coredns", "image": installers.IMAGE, "imageID": "", "ready": False}
    container |= {"restartCount": 4, "lastState": {"terminated": ended}}
    container |= {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    broken.report_status("k8s-app=kube-dns", {"phase": "Running", "containerStatuses": [container]})


@outage("ForwardingLoop")
def resolv_conf_with_a_local_stub(broken):
    stub = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.53"]}}
    broken.start(corefile("loop"), pod=stub)
    broken.until_crashing()


@outage("CorefileRejected", "proxy")
def plugin_that_an_upgrade_has_removed(broken):
    broken.start(corefile().replace("forward", "proxy"))
    broken.until_crashing()


@outage("PortNotOpened", "cannot assign")
def bound_to_the_address_of_a_node_local_cache(broken):
    broken.start(corefile("bind 169.254.20.10"))
    broken.until_crashing()


@outage("ApiAccessForbidden", "endpointslices", is_mended=True)
def role_from_before_endpoint_slices(broken):
    manifests = installers.plain()
    del manifests[1]["rules"][1]
    broken.cluster.apply(*manifests)
    broken.until_logged("orbidden")


@outage("ApiNotReached", "API server")
def api_server_at_its_old_insecure_port(broken):
    broken.start(corefile().replace("pods insecure", "endpoint http://127.0.0.1:8080"))
    broken.until_logged("unsynced")


@outage("ProbeFails", "`ready`")
def corefile_without_the_ready_plugin(broken):
    broken.start(corefile().replace("    ready\n", ""))
    broken.until_logged("CoreDNS-")


# The config


@outage("ConfigNotLoaded", "`reload`", is_mended=True)
def corrected_corefile_that_is_never_reloaded(broken):
    broken.forward_to("10.1.0.1:9")
    started = broken.until_ready()["status"]["containerStatuses"][0]["state"]["running"]
    until(lambda: timestamp() > started["startedAt"])
    broken.cluster.patch("configmaps", "coredns", {"data": {"Corefile": corefile()}})


@outage("NoForwarder", "`forward`")
def corefile_without_forward(broken):
    broken.install(corefile().replace("forward . /etc/resolv.conf", ""))


@outage("ForwardsToItself", ADDRESS)
def upstream_that_is_the_dns_service(broken):
    """`max_concurrent` bounds the loop."""
    broken.forward_to(ADDRESS, "{\nmax_concurrent 20\n}")


@outage("SearchPathCaptured", "corp.example", is_in_view=False)
def wildcard_under_a_nodes_search_domain(broken):
    broken.install(corefile(corefiles.wildcard("corp.example", "192.0.2.20")))
    named = [{"type": "InternalIP", "address": "10.1.0.1"}]
    path = f"{broken.cluster.path('nodes', 'node-1')}/status"
    broken.callback(broken.cluster.api.call, "PATCH", path, {"status": {"addresses": named}})
    named = [*named, {"type": "InternalDNS", "address": "node-1.corp.example"}]
    broken.cluster.api.call("PATCH", path, {"status": {"addresses": named}})


@outage("ClusterNamesNotServed", "`hosts`", "fallthrough")
def hosts_without_fallthrough(broken):
    broken.start(corefile("hosts {\n192.0.2.10 mine.example\n}"))
    broken.until_ready()


@outage("OutsideNamesNotForwarded", "`kubernetes`")
def kubernetes_plugin_for_every_zone(broken):
    broken.install(corefile().replace("cluster.local in-addr.arpa ip6.arpa", "cluster.local ."))


@outage("ClusterNamesNotServed", "noendpoints")
def headless_services_switched_off(broken):
    broken.install(corefile().replace("pods insecure", "noendpoints"))
    spec = {"clusterIP": "None", "selector": {"app": "web"}}
    broken.cluster.apply(thing("Service", "web", namespace="default", spec=spec))
    return [broken.client(), "--name=web"]


@outage("RewrittenOutOfItsBlock", "git.corp.example")
def rewrite_to_a_service_in_a_block_that_only_forwards(broken):
    rewrite = "rewrite name git.corp.example kubernetes.default.svc.cluster.local"
    broken.install(corefile(top=f"corp.example:53 {{\n{rewrite}\nforward . 10.1.0.53\n}}"))
    return ["--name=git.corp.example"]


@outage("PodsNotCreated", "quota")
def quota_that_allows_no_pod(broken):
    broken.cluster.apply(thing("ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    until(lambda: broken.cluster.get("resourcequotas", "none")["status"].get("used"))
    broken.start()
    until(lambda: "ReplicaFailure" in str(broken.cluster.get("deployments", "coredns")["status"]))


# The forwarders


@outage("ForwarderDown", "outside names", is_in_view=False)
def silent_upstream(broken):
    broken.install()
    broken.enter_context(upstream.behaving(down=True))


@outage("ForwarderDown", "outside names", "10.1.0.1:9", is_in_view=False)
def dead_upstream_of_dns_on_the_host_network(broken):
    text = corefile().replace("/etc/resolv.conf", "10.1.0.1:9")
    broken.install(text, kind="DaemonSet", pod={"hostNetwork": True})


@outage("ForwarderDown", "10.1.0.1:9")
def stub_domain_whose_resolver_is_gone(broken):
    broken.install(corefile(top="corp.example:53 {\nerrors\nforward . 10.1.0.1:9\n}"))
    for number in range(3):
        answers(ADDRESS, f"app-{number}.corp.example", patience=0.2)
    broken.until_logged("app-2")


@outage("ForwarderDown", "REFUSED", is_in_view=False)
def upstream_that_refuses_the_pod_network(broken):
    broken.forward_to(broken.resolver(error=upstream.REFUSED))


@outage("ForwarderDown", "outside names", "tls", is_in_view=False)
def tls_to_a_resolver_that_speaks_none(broken):
    broken.forward_to("tls://10.1.0.1:6443")


@outage("ForwarderPartlyDown", "10.1.0.1:9", is_in_view=False)
def one_of_two_upstreams_is_gone(broken):
    broken.forward_to("10.1.0.1:9", "10.1.0.53", "{\npolicy sequential\n}")


@outage("ForwardersDisagree", "example.com", is_in_view=False)
def upstreams_that_know_different_names(broken):
    broken.forward_to(broken.resolver(("corp.example",)), "10.1.0.53", "{\npolicy round_robin\n}")


@outage("ForwarderSlow", is_in_view=False)
def slow_upstream(broken):
    broken.forward_to(broken.resolver(delay=0.9))


@outage("ForwarderFailsType", "AAAA", is_in_view=False)
def upstream_that_drops_aaaa_questions(broken):
    broken.forward_to(broken.resolver(drops_aaaa=True))


@outage("ForwarderLacksTcp", is_in_view=False)
def firewall_that_passes_only_udp(broken):
    broken.forward_to(broken.resolver(takes_tcp=False))


@outage("ForwarderDeniesAll", "example.com", is_in_view=False)
def upstream_that_denies_every_outside_name(broken):
    broken.forward_to(broken.resolver(zones=()))


@outage("ForwarderInventsNames", is_in_view=False)
def upstream_that_answers_every_name(broken):
    broken.forward_to(broken.resolver(zones=("com", "net", "org", "invalid", "example", "test")))
