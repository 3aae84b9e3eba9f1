"""A fixed world of upstream zones and Services, and an oracle that asks all of it.

Nothing here imports the charm, so what the charm misreads is not misread here too.
"""

import itertools

import dns.message
import dns.name
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset

from lab.upstream import Resolver

ZONE = """$TTL 60
. SOA ns. admin. 1 60 60 60 60
corp.example. SOA ns.corp.example. admin.corp.example. 1 60 60 60 60
corp.example. NS ns.corp.example.
corp.example. MX 10 mail.corp.example.
corp.example. TXT "v=spf1 -all"
corp.example. CAA 0 issue "ca.example"
mail.corp.example. A 198.51.100.25
mail.corp.example. AAAA 2001:db8::25
mail.corp.example. TXT "mail"
a.mail.corp.example. A 198.51.100.26
www.corp.example. A 198.51.100.80
_ldap._tcp.corp.example. SRV 0 5 389 mail.corp.example.
25.100.51.198.in-addr.arpa. PTR mail.corp.example.
example.com. A 203.0.113.1
far.other.example. A 203.0.113.7
lab.example. SOA ns.lab.example. admin.lab.example. 1 60 60 60 60
a.lab.example. A 203.0.113.9
"""
SERVICES = {
    ("prod", "web"): "10.152.183.81",
    ("prod", "db"): "10.152.183.82",
    ("dev", "web"): "10.152.183.83",
}
TYPES = ("A", "AAAA", "CAA", "MX", "NS", "PTR", "SOA", "SRV", "TXT")


class ZoneResolver(Resolver):
    """It answers from a zone's text, as a recursive resolver would."""

    def __init__(self, text=ZONE):
        self.serve(text)
        super().__init__("10.1.0.1")

    def __str__(self):
        return f"10.1.0.1:{self.port}"

    def serve(self, text):
        """The first line gives the TTL, and each other one a name's only record of its type."""
        first, *lines = text.splitlines()
        fields = (line.split(None, 2) for line in lines)
        found = [dns.rrset.from_text(n, first.split()[1], "IN", *rest) for n, *rest in fields]
        self.records = {(each.name, each.rdtype): each for each in found}

    def _reply(self, query, over_udp):
        reply = dns.message.make_response(dns.message.from_wire(query), recursion_available=True)
        [question] = reply.question
        behaviour = self._begin(f".{question.name.to_text(True)}".encode())
        if behaviour.error:
            reply.set_rcode(behaviour.error)
        elif found := self.records.get((question.name, question.rdtype)):
            reply.answer.append(found)
        else:
            reply.authority.append(self.records[dns.name.root, dns.rdatatype.SOA])
            exists = any(name == question.name for name, _ in self.records)
            reply.set_rcode(dns.rcode.NOERROR if exists else dns.rcode.NXDOMAIN)
        return behaviour, reply.to_wire()


def create_services(cluster):
    for (namespace, name), address in SERVICES.items():
        if not cluster.api.items("/api/v1/namespaces", fieldSelector=f"metadata.name={namespace}"):
            cluster.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        spec = {"clusterIP": address, "ports": [{"name": "http", "port": 80}]}
        body = {"metadata": {"name": name}, "spec": spec}
        cluster.api.call("POST", cluster.path("services", namespace=namespace), body)


def all_answers(server, *more_names):
    """Return the records of every name and type in this world that has any."""
    names = [line.split()[0].rstrip(".") for line in ZONE.splitlines()[2:]]
    for (namespace, name), address in SERVICES.items():
        full = f"{name}.{namespace}.svc.cluster.local"
        names += [full, f"_http._tcp.{full}", ".".join(address.split(".")[::-1]) + ".in-addr.arpa"]
    found = {}
    for name, kind in itertools.product(dict.fromkeys([*names, *more_names]), TYPES):
        reply = dns.query.udp(dns.message.make_query(name, kind), server, timeout=5)
        wanted = (each for each in reply.answer if each.rdtype == reply.question[0].rdtype)
        # The cluster's own SOA has the time as its serial.
        if (
            records := sorted(str(r) for each in wanted for r in each)
        ) and "ns.dns." not in records[0]:
            found[name, kind] = records
    return found


def delete_services(cluster):
    for namespace in {namespace for namespace, _ in SERVICES}:
        cluster.api.call("DELETE", cluster.path("services", namespace=namespace))
