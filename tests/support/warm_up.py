"""What the process that hooks are forked from loads beforehand."""

import gc
import importlib

for module in (
    *("charm", "cluster_dns.actions", "juju_charm.leader", "support.warm_hook"),
    *("dns.rdtypes.IN.A", "httpcore2", "ops._main", "ops.hookcmds", "pkgutil"),
):
    importlib.import_module(module)
gc.freeze()
