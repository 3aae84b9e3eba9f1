"""The `export` action: options that give the same answers on an empty cluster."""

import json

from cluster_dns.actions import unmanaged
from cluster_dns.actions.result import Result
from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.dns.corefile import syntax
from cluster_dns.dns.corefile.editing.portable import FileCollector
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.dns.providers.base import environment_of, visible_files
from cluster_dns.model.findings.redaction import HIDDEN
from cluster_dns.model.inputs.option_values import Options
from cluster_dns.model.objects import images
from cluster_dns.model.state.revision import ServerConfig
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.parsers.text import dump
from cluster_dns.options.redaction import redact_options
from cluster_dns.reconciler.session import Session
from cluster_dns.render import patching
from cluster_dns.results import as_text, parts_of, to_restore
from cluster_dns.state_machine.rollout import rollback

_OF_THIS_CLUSTER = ("handover-service", "management-mode", "none-policy", "service-ip")
_AFFECT_ANSWERS = ("dnsConfig", "dnsPolicy", "hostAliases")


class _Export:
    def __init__(self, serving: ServedConfig) -> None:
        self._serving, self._settings = serving, serving.settings
        self._inherited = serving.inherited or ServerConfig("")
        self.options: Options = {
            name: value
            for name, value in serving.options.items()
            if name not in _OF_THIS_CLUSTER and value != OPTIONS[name].default
        }
        self.missing: list[str] = []

    def add_release(self) -> None:
        revision = self._serving.revision
        option = PROVIDERS[revision.provider].option
        self.options |= {"dns-provider": revision.provider, "domain": revision.domain}
        # An inherited image may need the command and rights that it was inherited with.
        if not images.tag(str(self.options.get(option, ""))) and (
            release := images.version(revision.version)
        ):
            self.options[option] = ".".join(map(str, release))
        if self._inherited.hpa and "replicas" not in self.options:
            self.missing.append("the HorizontalPodAutoscaler; copy it, and set replicas=unmanaged")
        if self._inherited.scaler and "replicas" not in self.options:
            self.options["replicas"] = "proportional"
            if self._inherited.scaler.parameters:
                self.options.setdefault("autoscaler", json.dumps(self._inherited.scaler.parameters))
        elif self._inherited.replicas:
            self.options.setdefault("replicas", str(self._inherited.replicas))

    def add_corefile(self) -> None:
        config, settings = self._serving.config, self._settings
        path = PROVIDERS[config.provider].config_path(config.container)
        files = visible_files(inherit.with_live_files(config, self._serving.configmaps))
        environment = environment_of(config)
        folder = config.container.get("workingDir", "/")
        # `files` are imported by their names, as if they lay beside the Corefile.
        files |= {
            f"{path.rpartition('/')[0]}/{name}": text for name, text in settings.files.items()
        }
        collector = FileCollector(files, environment, folder, self._serving.service.pod_port)
        collector.packed |= settings.files
        is_own = self._inherited.provider == config.provider
        base = settings.corefile or (visible_files(self._inherited).get(path, "") if is_own else "")
        if base:
            self.options["corefile"] = collector.rewrite(syntax.parse(base), path)
        if settings.corefile_extra:
            self.options["corefile-extra"] = collector.rewrite(
                syntax.parse_fragment(settings.corefile_extra), path
            )
        if collector.packed:
            self.options["files"] = dump(collector.packed)
        self.missing += collector.missing

    def add_inherited_rules(self) -> None:
        """Write as options what was inherited, where that is no Corefile that serves."""
        provider, own = PROVIDERS[self._inherited.provider], self._settings.rules
        inherited = provider.read(self._inherited, self._serving.service.pod_port)
        both = own.over(inherited)
        if both.upstreams:
            self.options["upstreams"] = ", ".join(map(str, both.upstreams))
        if inherited.stubs:
            self.options["stub-domains"] = dump(
                {zone: list(map(str, to)) for zone, to in both.stubs.items()}
            )
        if inherited.rewrites:
            self.options["rewrites"] = dump(both.rewrites)
        if inherited.blocked:
            self.options["blocked-domains"] = "\n".join(
                zone if "." in zone else f"*.{zone}" for zone in sorted(both.blocked)
            )
        lines = [
            f"{a} {n}" for n, each in both.records.items() if n not in own.records for a in each
        ]
        others = {
            key: data for key, data in both.other_records.items() if key not in own.other_records
        }
        lines += [
            f"{name}. IN {kind} {each}" for (name, kind), data in others.items() for each in data
        ]
        if lines:
            self.options["records"] = "\n".join(
                [str(self.options.get("records", "")), *lines, ""]
            ).lstrip("\n")
        self.options |= {"filter-aaaa": True} if both.filter_aaaa else {}
        self.options |= {"forward-policy": str(both.forward_policy)} if both.forward_policy else {}
        self.missing += [str(loss) for loss in both.extras if loss in self._serving.facts]

    def add_pod(self) -> None:
        inherited, template = self._inherited, self._serving.revision.template
        spec = {
            field: template["spec"][field] for field in _AFFECT_ANSWERS if field in inherited.pod
        }
        patch = self._settings.pod_template
        if spec and spec != {"dnsPolicy": "Default"}:
            patch = patching.fill(patch, {"spec": spec})  # a merge would drop the patch's nulls
        if patch:
            self.options["pod-template"] = dump(patch)
        self.missing += [f"the Secret {name}" for name in _secrets(template)]
        if self._serving.revision.source.tenants:
            self.missing.append("the records of related charms, which ask for them again")

    def note_credentials(self) -> None:
        hidden = (
            name
            for name, value in redact_options(self.options).items()
            if value != self.options[name]
        )
        self.missing += [f"a credential in {name}, which is written as {HIDDEN}" for name in hidden]


def _secrets(value: object) -> list[str]:
    """Return the names of the Secrets that a pod template refers to."""
    if isinstance(value, list):
        return sorted({name for item in value for name in _secrets(item)})
    if not isinstance(value, dict):
        return []
    sources = [
        value[key]
        for key in ("secret", "secretKeyRef", "secretRef")
        if isinstance(value.get(key), dict)
    ]
    own = [
        each.get("secretName") or each.get("name", "")
        for each in (*sources, *value.get("imagePullSecrets", ()))
    ]
    return sorted({*own, *_secrets(list(value.values()))})


def show(session: Session) -> Result:
    serving = unmanaged.what_serves(session)
    export, inherited = _Export(serving), serving.inherited
    export.add_release()
    has_corefile = PROVIDERS[serving.revision.provider].needs_config
    if has_corefile:
        export.add_corefile()
    is_same = inherited and inherited.provider == serving.revision.provider
    is_replaced = serving.settings.corefile and (has_corefile or not is_same)
    if inherited and not (has_corefile and is_same) and not is_replaced:
        export.add_inherited_rules()
    export.add_pod()
    export.note_credentials()
    # Applied to this application, it must also unset what is set now and is not served.
    unserved = rollback.to_set(session.intent.options, export.options)
    changes = {k: v for k, v in unserved.items() if OPTIONS[k].affects_revision} | export.options
    values = to_restore(session.intent.application, changes)
    values["parts"] = str(len(parts_of(as_text(values["config"]))))
    return Result(values | {"not-carried": "\n".join(dict.fromkeys(export.missing))})
