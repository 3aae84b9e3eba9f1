"""How quickly input at ten times each stated limit is refused."""

import json
import uuid

from lab.bench import Row, Rows
from lab.bench.hooks import Metered

TIMES = 10


def _lines(pattern: str, limit: int) -> str:
    return "".join(
        pattern.format(n=n, a=f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}") + "\n"
        for n in range(TIMES * limit)
    )


def _too_much() -> dict[str, tuple[str, str]]:
    """Return an option and its value for each limit. Short names keep most under the first."""
    return {
        "characters": ("corefile", "#" * TIMES * 1_000_000),
        "YAML values": ("resources", "[" + "a," * (TIMES * 100_000) + "]"),
        "nesting": ("resources", "[" * TIMES * 8),
        "names in records": ("records", _lines("::1 a{n}", 20_000)),
        "addresses of one name": ("records", _lines("{a} a", 2_000)),
        "wildcards": ("records", _lines("::1 *.a{n}", 2_000)),
        "zone-file lines": ("records", _lines("a{n}. A 1.1.1.1", 5_000)),
        "one record": ("records", f'a. TXT "{"x" * TIMES * 4_000}"'),
        "YAML values, within the characters": ("resources", "[" + "a," * 490_000 + "]"),
        "names, within the characters": ("records", _lines("::1 a{n}", 8_000)),
        "blocked domains, within the characters": ("blocked-domains", _lines("a{n}", 13_000)),
        "pairs on one line": ("records", "; ".join(f"a{n}.b=1.1.1" for n in range(40_000))),
        "resolvers": ("upstreams", _lines("{a}", 15)),
        "stub domains": ("stub-domains", _lines("a{n}: 1.1.1.1", 2_000)),
        "rewrites": ("rewrites", _lines("a{n}: b", 2_000)),
        "blocked domains": ("blocked-domains", _lines("a{n}", 25_000)),
        "files": ("files", _lines("a{n}: b", 100)),
    }


def _requests(count: int, length: int) -> str:
    entry = {"domain": "shop.example", "record_type": "TXT", "record_data": "x" * length}
    return json.dumps(
        [entry | {"host_label": f"a{n}", "uuid": str(uuid.UUID(int=n))} for n in range(count)]
    )


def refusing() -> Rows:
    app, costs = Metered(), {}
    good = app.deploy({"delegated-zones": "shop: shop.example"}).state.config
    for limit, (option, value) in _too_much().items():
        app.state.config = good | {option: value}
        costs[limit] = app.measure()
        assert app.status.message.startswith(f"{option}: "), (limit, app.status)
    app.state.config = good
    tenant = app.relate("dns-record", "stranger")
    for limit, payload in {
        "a tenant's characters": _requests(2_500, TIMES * 400),
        "a tenant's records": _requests(TIMES * 250, 200),
    }.items():
        tenant.bags["stranger"] = {"dns_entries": payload}
        costs[limit] = app.measure()
        assert app.status.level == "active", app.status
    for limit, cost in costs.items():
        met = cost.seconds <= 2 and cost.megabytes <= 200
        yield Row(f"A hook with ten times the limit on {limit}", str(cost), "", "2 s, 200 MB", met)
