import uuid


def entry(label, domain="shop.example", kind="A", data="192.0.2.1"):
    """Return a request as Canonical's libraries write it, with every value as text."""
    fields = {"domain": domain, "host_label": label, "ttl": "600", "record_class": "IN"}
    fields |= {"record_type": kind, "record_data": data}
    return fields | {"uuid": str(uuid.uuid5(uuid.NAMESPACE_DNS, ascii(fields)))}
