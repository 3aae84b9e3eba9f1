"""`--config` more than once."""

import pytest
import yaml
from click.testing import CliRunner

from cluster_dns.cli import main, running
from cluster_dns.cli.given_options import GivenOptions
from cluster_dns.options.settings import settings_of


def files(folder, *contents):
    paths = [folder / f"{number}.yaml" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(yaml.safe_dump({"cluster-dns": content}))
    return tuple(map(str, paths))


def settings(folder, *contents):
    found = settings_of(GivenOptions(files(folder, *contents)).over(None, "cluster-dns"))
    return found.runtime, found.rules, found.files, found.pod_template, found.delegated_zones


@pytest.mark.parametrize(
    ("name", "base", "later", "both"),
    [
        (
            "records",
            {"a.example": "10.0.0.1"},
            "10.0.0.2 b.example",
            "a.example=10.0.0.1 b.example=10.0.0.2",
        ),
        (
            "records",
            "10.0.0.1 a.example b.example",
            {"A.Example.": "::2"},
            "b.example=10.0.0.1 a.example=::2",
        ),
        ("records", "10.0.0.1 a.example *.b.example", {"a.example": None}, "*.b.example=10.0.0.1"),
        (
            "records",
            '$ORIGIN corp.example.\nwww 60 A 10.0.0.1\n@ TXT "a; b # c"\nold CNAME www',
            "old.corp.example: 10.0.0.2",
            'www.corp.example. 60 A 10.0.0.1\ncorp.example. TXT "a; b # c"\n'
            "old.corp.example: 10.0.0.2",
        ),
        (
            "stub-domains",
            "a.example: [10.0.0.1, 10.0.0.2]\nb.example: 10.0.0.3",
            {"A.example.": ["10.0.0.4"], "c.example": "10.0.0.5"},
            {"a.example": "10.0.0.4", "b.example": "10.0.0.3", "c.example": "10.0.0.5"},
        ),
        ("stub-domains", "a.example=10.0.0.1", {"a.example": None}, ""),
        (
            "rewrites",
            ".a.example: .b.example",
            "*.a.example: *.c.example",
            "*.a.example: *.c.example",
        ),
        (
            "delegated-zones",
            "shop: a.example",
            "blog: b.example",
            "shop: a.example\nblog: b.example",
        ),
        ("node-selector", "pool=a", {"zone": "b"}, "pool=a,zone=b"),
        ("files", {"a": "é\n"}, {"b": "two\nlines"}, {"a": "é\n", "b": "two\nlines"}),
        (
            "resources",
            "requests: {cpu: 1}",
            "requests: {memory: 1Gi}",
            "requests: {cpu: 1, memory: 1Gi}",
        ),
        (
            "pod-template",
            "metadata: {labels: {a: b}}",
            "spec: {priorityClassName: null}",
            "{metadata: {labels: {a: b}}, spec: {priorityClassName: null}}",
        ),
        ("upstreams", ["10.0.0.1"], ["10.0.0.2"], ["10.0.0.2"]),
        ("records", "10.0.0.1 a.example", None, ""),
        ("cache-ttl", 9, 0, 0),
    ],
)
def test_tables_are_merged_by_key_and_all_else_is_replaced(tmp_path, name, base, later, both):
    kept = {"replicas": "3"}
    merged = settings(tmp_path, kept | {name: base}, {name: later})
    assert merged == settings(tmp_path, kept | {name: both})


def test_files_before_and_after_the_commands_name_all_count(monkeypatch):
    given = []
    monkeypatch.setattr(running, "run", lambda name, as_json, arguments: given.append(arguments))
    CliRunner().invoke(main.commands(), "--config a apply --config b --config c")
    assert given[0]["config"] == ("a", "b", "c")


def test_check_names_the_file_that_is_wrong(tmp_path):
    base = {"upstreams": "8.8.8", "records": "a.example: 10.0.0.1"}
    first, second = files(tmp_path, base, {"replicas": "many", "records": "b.example: 10.0.0"})
    ran = CliRunner().invoke(main.commands(), ["check", "--config", first, "--config", second])
    assert ran.exit_code == 2
    for text in (
        f"{first}: line 3: upstreams",
        f"{second}: line 3: replicas",
        f"{second}: line 2: records",
    ):
        assert text in ran.stderr
