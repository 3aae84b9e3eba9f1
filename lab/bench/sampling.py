"""What a sample of real queries covers, and what it costs in time and memory."""

import itertools
import os
import random
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from lab.bench import Row, Rows
from lab.bench.diagnose import metered
from lab.bench.switches import ADDRESS, awake
from lab.cluster import Cluster, until
from lab.install import ROOT
from lab.juju import Application
from lab.queries import Load

sys.path.append(str(ROOT / "src"))

from cluster_dns.store import stored_record

RATE, SAMPLE_SECONDS = 1_000, 15
NAMES = [f"site-{number}.example.com" for number in range(2_000)]
WEIGHTS = [1 / rank for rank in range(1, len(NAMES) + 1)]
_LINE = '[INFO] 10.1.0.{}:{} - {} "A IN {}. udp 50 false 512" NOERROR qr,rd,ra 90 0.000{}s\n'
_READER = """
import sys
from cluster_dns.traffic import names_in_use, sample
found = sample.add(sample.Sample.empty(), map(str.rstrip, open(sys.argv[1])), "cluster.local")
assert found.total(sample.QUERIES) == 1_000_000
assert names_in_use.merged((), found, "cluster.local", 0, 0)
"""


def _drawn(count: int) -> tuple[str, ...]:
    return tuple(random.Random(count).choices(NAMES, WEIGHTS, k=count))


def _until_scaling(app: Application, cluster: Cluster, options: dict[str, str]) -> float:
    """Time a change until its canary has passed. What follows is the same for any change."""

    def template() -> object:
        return cluster.get("deployments", "cluster-dns-coredns")["spec"]["template"]

    before, started = template(), time.monotonic()
    app.config(options)
    until(lambda: template() != before, period=0.1)
    seconds = time.monotonic() - started
    assert app.rest().level == "active", app.status
    until(lambda: len(cluster.servers()) == 2)
    return seconds


def _reading(what: str, names: Iterable[str]) -> Row:
    path, dice = Path(os.environ["LAB_STATE"], "queries.log"), random.Random(0)
    with path.open("w") as file:
        for name in itertools.islice(names, 1_000_000):
            numbers = (dice.randrange(50), dice.randrange(65_536), dice.randrange(65_536))
            file.write(_LINE.format(*numbers, name, dice.randrange(10**6)))
    code, seconds, memory = metered(sys.executable, "-c", _READER, str(path))
    assert not code
    ours, met = f"{seconds:.1f} s, {memory:.0f} MB", seconds <= 5 and memory <= 100
    return Row(f"Reading a million queries {what}", ours, "", "5 s, 100 MB", met)


def cost() -> Rows:
    cluster, app = Cluster(), awake()
    with Load(ADDRESS, RATE, _drawn(50_000), has_fresh_names=False):
        plain = _until_scaling(app, cluster, {"records": "a.example 192.0.2.1"})
        risky = _until_scaling(app, cluster, {"blocked-domains": "ads.example"})
    traffic = stored_record.read(cluster.get("configmaps", "cluster-dns-record"), {}).traffic
    kept = {each.name for each in traffic.names if not each.is_denied}
    share = sum(w for name, w in zip(NAMES, WEIGHTS, strict=True) if name in kept) / sum(WEIGHTS)
    best = sum(WEIGHTS[: len(kept)]) / sum(WEIGHTS)
    what = f"Queries covered by {len(kept)} names, from a sample of {traffic.queries:,}"
    yield Row(what, f"{share:.1%}", f"the best such names: {best:.1%}", "80%", share >= 0.8)
    longest = SAMPLE_SECONDS + 5
    ours, beside = f"{risky:.1f} s: +{risky - plain:.1f} s", f"another change: {plain:.1f} s"
    yield Row(
        "A sampled change, until it scales", ours, beside, f"+{longest} s", risky - plain <= longest
    )

    yield _reading("of 50 clients for those names", _drawn(1_000_000))
    fresh = (f"n{number}.example.com" for number in itertools.count())
    yield _reading("that are all for other names", fresh)
