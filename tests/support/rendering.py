from cluster_dns.dns.providers import inherit
from cluster_dns.model.services import STOCK
from cluster_dns.options import settings
from cluster_dns.render.server import RevisionInputs, render
from support import installers


def target(options, provider="coredns", inherited=None):
    return render(
        settings.parse(options), RevisionInputs(provider, "cluster.local", STOCK, inherited)
    )


def corefile(options, inherited=None):
    return target(options, inherited=inherited).revision.config["data"]["Corefile"]


def inherited_from(files):
    """Return what is inherited from a CoreDNS whose ConfigMap holds these files."""
    *_, configmap, workload = installers.coredns(data=files)
    return inherit.read(workload["spec"]["template"], {"coredns": configmap})
