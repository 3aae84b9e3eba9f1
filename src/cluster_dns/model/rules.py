"""What an operator can tell DNS to do, in terms that belong to no provider."""

from msgspec import Struct

from cluster_dns.model.facts import Facts


class Resolver(Struct, frozen=True):
    address: str
    port: int = 53
    tls_name: str = ""

    @property
    def endpoint(self) -> str:
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"{host}:{self.port}"

    def __str__(self) -> str:
        if self.tls_name:
            return f"tls://{self.endpoint}#{self.tls_name}"
        return self.address if self.port == 53 else self.endpoint


class Rules(Struct, frozen=True):
    """Names are lower-case ASCII with no trailing dot."""

    upstreams: tuple[Resolver, ...] = ()
    stubs: dict[str, tuple[Resolver, ...]] = {}
    records: dict[str, tuple[str, ...]] = {}
    rewrites: dict[str, str] = {}
    cache_ttl: int | None = None
    log_queries: bool | None = None
    # What a provider's own config does beyond the above, which another provider would lose.
    extras: Facts = {}

    def over(self, base: "Rules") -> "Rules":
        records = {k: v for k, v in base.records.items() if k not in self.rewrites}
        rewrites = {k: v for k, v in base.rewrites.items() if k not in self.records}
        extras = {k: v for k, v in base.extras.items() if not self.forwards(v.only_forwards)}
        return Rules(
            upstreams=self.upstreams or base.upstreams,
            stubs=base.stubs | self.stubs,
            records=records | self.records,
            rewrites=rewrites | self.rewrites,
            cache_ttl=base.cache_ttl if self.cache_ttl is None else self.cache_ttl,
            log_queries=base.log_queries if self.log_queries is None else self.log_queries,
            extras=extras | self.extras,
        )

    def forwards(self, zone: str | None) -> bool:
        return bool(self.upstreams) if zone == "" else zone in self.stubs


def within(name: str, zone: str) -> bool:
    return zone in (name, "") or name.endswith(f".{zone}")
