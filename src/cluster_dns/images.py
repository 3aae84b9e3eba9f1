"""Image references: which one to run, from which registry, and what version it is."""

import re

PINNED = "pinned"
AUTOSCALER = "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.10.3"

Version = tuple[int, int, int]


def _split(image: str) -> tuple[str, str, str]:
    """Return the registry, the repository, and the tag or digest with its mark."""
    host, slash, rest = image.partition("/")
    if not slash or not (re.search("[.:]", host) or host == "localhost"):
        host, rest = "", image
    repository = re.split("[:@]", rest)[0]
    return host, repository, rest.removeprefix(repository)


def tag(image: str) -> str:
    return _split(image)[2].partition("@")[0].removeprefix(":")


def version(text: str) -> Version | None:
    match = re.match(r"v?([0-9]+)\.([0-9]+)\.([0-9]+)", text)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def mirrored(image: str, mirror: str, pinned: str) -> str:
    """Move an image to a mirror, dropping any path that its present mirror added."""
    if not mirror or image.startswith(f"{mirror}/"):
        return image
    _, repository, suffix = _split(image)
    usual = _split(pinned)[1]
    return f"{mirror}/{usual if repository.endswith(f'/{usual}') else repository}{suffix}"


def choose(pinned: str, asked: str, inherited: str, mirror: str, cluster_mirror: str) -> str:
    """What is set beats what is inherited, which beats the charm's own release.

    The mirror that the cluster names serves only the images that the charm itself picks.
    """
    if re.search("[:@]", asked) or (inherited and not asked):
        return mirrored(asked or inherited, mirror, pinned)
    image = pinned
    if asked not in ("", PINNED):
        prefix = "v" if tag(pinned).startswith("v") else ""
        image = f"{pinned.rpartition(':')[0]}:{prefix}{asked}"
    return mirrored(image, mirror or cluster_mirror, pinned)
