"""What the process that hooks are forked from loads beforehand."""

import gc
import importlib

for module in (
    *("charm", "cluster_dns.actions", "juju_charm.leader", "support.warm_hook"),
    *("dns.rdtypes.IN.A", "httpcore2", "ops._main", "ops.hookcmds", "pkgutil"),
    "cluster_dns.store.migrations",
):
    importlib.import_module(module)
for name in ("SOA", "NS", "CNAME", "TXT", "PTR", "OPT"):
    importlib.import_module(f"dns.rdtypes.ANY.{name}")
importlib.import_module("support.rendering").target({})  # which compiles the usual templates
gc.freeze()
