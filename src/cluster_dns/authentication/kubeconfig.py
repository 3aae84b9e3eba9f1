"""Find the cluster as kubectl would. No message here may quote from a kubeconfig."""

import contextlib
import os
import urllib.request
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from cluster_dns.authentication import credentials
from cluster_dns.authentication.credentials import Credentials, unusable
from cluster_dns.model.findings.messages import first_few, quote
from cluster_dns.model.objects.names import Json

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}


def _read(path: Path) -> Json:
    """Read one kubeconfig. Its paths are made absolute, as merging would forget its folder."""
    try:
        document = credentials.document_of(path.read_text("utf-8", "replace") or "{}", str(path))
        for section, part in _SECTIONS.items():
            document[section] = {each["name"]: each for each in document.get(section) or ()}
            for fields in (each.get(part) or {} for each in document[section].values()):
                fields |= {
                    name: str(path.parent / fields[name]) for name in _PATHS if fields.get(name)
                }
                if os.sep in (plugin := fields.get("exec") or {}).get("command", ""):
                    plugin["command"] = str(path.parent / plugin["command"])
    except OSError as error:
        raise unusable(str(path), str(error.strerror).lower(), "name a kubeconfig") from None
    except (AttributeError, KeyError, TypeError):
        raise credentials.not_a_kubeconfig(str(path)) from None
    return document


def _merged(documents: list[Json], context: str | None, source: str) -> Json:
    """Merge kubeconfigs as kubectl does: the first file that has a name wins."""
    named = {s: {k: v for d in documents[::-1] for k, v in d[s].items()} for s in _SECTIONS}
    current = next(filter(None, (each.get("current-context") for each in documents)), None)
    contexts, chosen = named["contexts"], context or current
    if contexts and chosen not in contexts and (chosen or len(contexts) > 1):
        problem = f"it has no context {quote(str(chosen))}" if chosen else "no context is current"
        raise unusable(source, problem, f"give --context, of {first_few(list(contexts), 5)}")
    return {section: list(each.values()) for section, each in named.items()} | {
        "current-context": chosen
    }


def _proxy_for(server: str) -> str:
    """Return the proxy for this server. As in kubectl, NO_PROXY may have address ranges."""
    url, proxies = urlsplit(server), urllib.request.getproxies()
    if url.hostname == "localhost" or urllib.request.proxy_bypass(url.netloc):
        return ""
    for entry in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with contextlib.suppress(ValueError):
            if ip_address(url.hostname or "") in ip_network(entry.strip(), strict=False):
                return ""
    proxy = proxies.get(url.scheme, "")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def find(kubeconfig: str | None, context: str | None) -> Credentials:
    """Return the credentials of the given or current context."""
    named = [kubeconfig] if kubeconfig else os.environ.get("KUBECONFIG", "").split(os.pathsep)
    paths = [Path(name).expanduser().absolute() for name in named if name]
    usual = Path("~/.kube/config").expanduser()
    if not paths and not usual.exists() and (found := credentials.from_service_account()):
        return found
    paths = paths or [usual]
    source = os.pathsep.join(map(str, paths))
    if not (documents := [_read(path) for path in paths if path.exists()]):
        raise unusable(source, "there is no such file", "set KUBECONFIG, or give --kubeconfig")
    found = credentials.from_document(_merged(documents, context, source), source)
    return found._replace(proxy=found.proxy or _proxy_for(found.config.cluster.server))
