"""What an operator can tell DNS to do, in terms that belong to no provider."""

from msgspec import Struct

from cluster_dns.model.loss import Loss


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
    extras: tuple[Loss, ...] = ()

    def over(self, base: "Rules") -> "Rules":
        return Rules(
            self.upstreams or base.upstreams,
            base.stubs | self.stubs,
            {k: v for k, v in base.records.items() if k not in self.rewrites} | self.records,
            {k: v for k, v in base.rewrites.items() if k not in self.records} | self.rewrites,
            base.cache_ttl if self.cache_ttl is None else self.cache_ttl,
            base.log_queries if self.log_queries is None else self.log_queries,
            base.extras + self.extras,
        )


def within(name: str, zone: str) -> bool:
    return zone in (name, "") or name.endswith(f".{zone}")
