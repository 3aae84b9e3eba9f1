"""The `show-config` action."""

import itertools

from cluster_dns.actions import unmanaged
from cluster_dns.actions.result import Result
from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import visible_files
from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.model.answers.facts import served_as
from cluster_dns.model.findings.messages import shorten
from cluster_dns.model.findings.redaction import redact
from cluster_dns.reconciler.session import Session
from cluster_dns.results import AsYaml, Table

MAX_OF_A_KIND = 40


def _rows(serving: ServedConfig) -> list[tuple[str, str, str]]:
    rows = [
        (
            f"every name under {serving.revision.domain}",
            "the cluster's Services and pods",
            serving.base,
        )
    ]
    for kind in FactKind:
        keys = [key for key in serving.facts if key.kind is kind]
        for key in itertools.islice(keys, MAX_OF_A_KIND):
            # Each line by itself, since a setting is known to be secret by how its line begins.
            fact = serving.facts[key]
            value = (
                ", ".join(map(redact, fact.values))
                if kind in (FactKind.DIRECTIVE, FactKind.ZONE_DIRECTIVE)
                else served_as(key, serving.facts)
            )
            rows.append((shorten(redact(str(key)), 80), shorten(value, 80), serving.origin(key)))
        if len(keys) > MAX_OF_A_KIND:
            rows.append((f"and {len(keys) - MAX_OF_A_KIND:,} more like that", "", ""))
    return rows


def show(session: Session) -> Result:
    serving = unmanaged.what_serves(session)
    untouched = serving.inherited if serving.record.options is None else None
    config = untouched or serving.config
    files = visible_files(inherit.with_live_files(config, serving.configmaps))
    unique = {text: path for path, text in reversed(files.items())}  # one may be mounted twice
    return Result(
        {
            "about": Table(("WHAT", "SERVED AS", "FROM"), _rows(serving)),
            "files": AsYaml([{path: text for text, path in unique.items()}]),
            "revision": "" if untouched else str(serving.revision),
        }
    )
