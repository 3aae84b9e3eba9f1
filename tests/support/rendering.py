from cluster_dns.model.services import STOCK
from cluster_dns.options import settings
from cluster_dns.render.server import RevisionInputs, render


def target(options, provider="coredns", inherited=None):
    return render(
        settings.parse(options), RevisionInputs(provider, "cluster.local", STOCK, inherited)
    )


def corefile(options, inherited=None):
    return target(options, inherited=inherited).revision.config["data"]["Corefile"]
