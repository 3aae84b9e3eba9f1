"""`check -f`: what would keep someone's own CoreDNS from starting, found with no cluster."""

from collections.abc import Iterator

from cluster_dns.cli.output import Exit, Reply
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.manifest_files import mistakes
from cluster_dns.manifest_files.mistakes import Placed
from cluster_dns.manifest_files.reading import Files
from cluster_dns.model.findings.messages import Message, bad_option, first_few, listed
from cluster_dns.model.objects import images, manifests


def _corefiles(files: Files, image: str) -> Iterator[tuple[str, list[Placed]]]:
    """Yield what each Corefile was judged for, and its mistakes."""
    in_pods = set()
    for key, given in files.of_kind("Deployment", "DaemonSet").items():
        if inherit.provider_of(given.manifest) == "coredns":
            spec = manifests.pod_spec(given.manifest)
            path, seen = mistakes.files_seen(spec, files.configmaps(key.namespace))
            in_pods.add(seen.get(path))
            seen |= {path: files.corefile.text} if files.corefile else {}
            if path in seen and "__PILLAR__" not in seen[path]:  # which NodeLocal DNSCache fills in
                in_pods.add(seen[path])
                its_image = PROVIDERS["coredns"].recognise(spec)["coredns"]["image"]
                yield f"{key}, on {its_image}", list(mistakes.of_pod(spec, path, seen, files))
    alone = [each.manifest.get("data", {}) for each in files.of_kind("ConfigMap").values()]
    for data in (*alone, *([{"Corefile": files.corefile.text}] if files.corefile else ())):
        if "Corefile" in data and data["Corefile"] not in in_pods:
            about = f"{image}, with no probes; give the Deployment too, or --set coredns-image"
            yield about, list(mistakes.of_corefile_alone(data, image, files))


def run(files: Files, release: str) -> Reply:
    """Check each Corefile. `release` is the option that names an image, where no manifest does."""
    image = images.choose(PROVIDERS["coredns"].images["coredns"], release, "", "", "")
    if not (checked := list(_corefiles(files, image))):
        names = first_few(list(dict.fromkeys(each.file for each in files.objects.values())))
        raise bad_option(names, "there is no Corefile", "give it, or the ConfigMap that holds it")
    found = [each for _, of_one in checked for each in of_one]
    values = {
        "checked-for": "\n".join(dict.fromkeys(about for about, _ in checked)),
        "notes": listed([each for each in found if not each.is_certain]),
    }
    if problems := listed([each for each in found if each.is_certain]):
        return Reply({"codes": Message.INVALID_OPTION.code, **values}, problems, Exit.PROBLEM)
    what = "no sure mistake" if values["notes"] else "no mistake"
    return Reply({**values, "message": f"reading finds {what}; `test` tries it on a cluster"})
