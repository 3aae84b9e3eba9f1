from cluster_dns.machine.frontend import STOCK
from cluster_dns.options import settings
from cluster_dns.render.revision import Ground, render


def target(options, provider="coredns", inherited=None):
    return render(settings.parse(options), Ground(provider, "cluster.local", STOCK, inherited))


def corefile(options, inherited=None):
    return target(options, inherited=inherited).revision.config["data"]["Corefile"]
