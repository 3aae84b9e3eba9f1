"""Data flows one way: a part of the charm imports only the parts before it."""

import ast
import re

import pytest

from lab.install import ROOT

LAYERS = (
    "model",
    "templates",
    "dns",
    "options",
    "render",
    "store",
    "state_machine",
    "authentication",
    "kube",
    "probing",
    "observation",
    "reconciler",
    "actions",
    "watcher",
    "cli",
)
RANK = {part: rank for rank, part in enumerate(LAYERS)} | {"probing": LAYERS.index("kube")}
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
    assert ("reconciler", "state_machine") in inner()
    assert [(part, used) for part, used in inner() if RANK[used] > RANK[part]] == []


def test_the_watcher_can_neither_decide_nor_write():
    used = {".".join(module[1:3]) for part, module in imports() if part == "watcher"}
    assert {each for each in used if each.startswith(("kube.", "state_machine", "reconciler"))} == {
        "kube.connection",
        "kube.watch",
    }


def test_looking_does_not_decide():
    assert not inner() & {("observation", "state_machine"), ("observation", "render")}


def test_the_core_is_pure_and_nothing_knows_juju():
    reaching_out = {
        part for part, module in imports() if {"httpx2", "socket", "network"} & {*module}
    }
    assert reaching_out == {"kube", "probing", "observation", "actions", "cli"}
    assert not [part for part, module in imports() if module[0] == "ops"]
    assert not [
        part for part, module in imports() if (part, module[0]) == ("state_machine", "time")
    ]


@pytest.mark.parametrize(("field", "owner"), [("phase", "decide.py"), ("stage", "stages.py")])
def test_one_place_changes_it(field, owner):
    calls = (
        (path.name, node)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.keyword)
    )
    assert [name for name, keyword in calls if keyword.arg == field] == [owner]


def test_the_core_words_no_juju_command():
    files = [*PACKAGE.rglob("*.py"), *(ROOT / "templates").rglob("*.j2")]
    assert [path.name for path in files if re.search(r"\bjuju [a-z]", path.read_text())] == []
