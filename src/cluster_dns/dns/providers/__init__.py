"""A provider is a module here and a folder of templates. The first one is the default."""

from cluster_dns.dns.providers.base import Provider
from cluster_dns.dns.providers.coredns import CoreDns
from cluster_dns.dns.providers.kube_dns import KubeDns

PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in (CoreDns(), KubeDns())}
