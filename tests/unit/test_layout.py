"""Data flows one way: a part of the charm imports only the parts before it."""

import ast

from lab.install import ROOT

LAYERS = (
    "names rules messages images manifests changes templates managers",
    "record history parsing",
    "corefile",
    "providers",
    "options",
    "services",
    "intent observed",
    "render monitoring",
    "machine",
    "kube",
    "observe",
    "reconcile",
    "session",
    "actions",
)
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer.split()}
PACKAGE = ROOT / "src/cluster_dns"


def imports():
    """Yield each part of the package with each module that it imports."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, (prefix + each.name).split(".")) for each in node.names)


def inner():
    return {(part, module[1]) for part, module in imports() if module[0] == "cluster_dns"}


def test_no_part_imports_a_later_one():
    assert ("reconcile", "machine") in inner()
    assert [(part, used) for part, used in inner() if RANK[used] > RANK[part]] == []


def test_looking_does_not_decide():
    assert not inner() & {(a, b) for a in ("observe", "kube") for b in ("machine", "render")}


def test_only_kube_reaches_the_network_and_nothing_knows_juju():
    users = {part for part, module in imports() if module[0] in ("httpx2", "socket")}
    assert users == {"kube"}
    assert not [part for part, module in imports() if module[0] == "ops"]
