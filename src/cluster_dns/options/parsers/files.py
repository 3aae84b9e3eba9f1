"""The options that put files beside the Corefile."""

import re
import ssl

from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.model.objects import names
from cluster_dns.options.parsers import text

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----")
_LINE = 64


def files(source: str) -> dict[str, str]:
    node = text.load(source, verbatim=True)
    if not isinstance(node.value, dict):
        raise InputError("file names with their content belong here", node.line)
    values.check_count(len(node.value))
    found = {}
    for name, content in node.value.items():
        with text.at_line(content.line):
            values.matching(r"[A-Za-z0-9_][-._A-Za-z0-9]{0,199}", name, "a file's name")
            if name in ("Corefile", names.UPSTREAM_CA):
                remedy = "use the corefile or upstream-ca option, or another name"
                raise InputError(f"{quote(name)} is cluster-dns's own file", remedy=remedy)
            text.scalar(content)
        found[name] = str(content.value)
    return found


def certificates(source: str) -> str:
    """Return the certificates of a PEM bundle, without the notes that it may have between them."""
    if "PRIVATE KEY" in source:
        raise InputError("it holds a private key", remedy="give only the CA's certificates")
    found = []
    for match in _CERTIFICATE.finditer(source):
        body = "".join(match[1].replace("\\n", " ").split())
        lines = [body[start : start + _LINE] for start in range(0, len(body), _LINE)]
        found.append("\n".join([ssl.PEM_HEADER, *lines, ssl.PEM_FOOTER, ""]))
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found[-1])
        except (ssl.SSLError, TypeError):
            line = source.count("\n", 0, match.start()) + 1
            raise InputError("a certificate is damaged", line, "copy it again, whole") from None
    if not found or len(found) < source.count(ssl.PEM_HEADER):
        raise InputError("it lacks a whole PEM certificate")
    return "".join(dict.fromkeys(found))
