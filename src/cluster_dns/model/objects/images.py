"""Image references: which one to run, from which registry, and what version it is."""

import re

PINNED = "pinned"
AUTOSCALER = "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.10.3"

# Canonical's charms name these unless told otherwise. They hold only what those charms deploy.
_STOCK_MIRRORS = ("rocks.canonical.com:443/cdk", "rocks.canonical.com/cdk", "ghcr.io/canonical/cdk")
_UPSTREAM_REGISTRIES = ("registry.k8s.io", "k8s.gcr.io")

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


def is_upstreams(image: str) -> bool:
    """Say whether this is CoreDNS's own build, whose plugins are known."""
    return bool(re.fullmatch(r"(registry\.k8s\.io/|docker\.io/)?coredns/coredns:.+", image))


def _is_vendor_build(release: str) -> bool:
    return bool(re.match(r"v?[0-9]+\.[0-9]+\.[0-9]+[-_.+]", release))


def starts_like(image: str, other: str) -> bool:
    """Say whether two images are one build, or one vendor's builds, wherever they are kept."""
    (_, repository, suffix), (_, other_repository, other_suffix) = _split(image), _split(other)
    same_name = repository.rpartition("/")[2] == other_repository.rpartition("/")[2]
    both_vendors = _is_vendor_build(tag(image)) and _is_vendor_build(tag(other))
    return same_name and (suffix == other_suffix or both_vendors)


def mirrored(image: str, mirror: str, pinned: str) -> str:
    """Move an image to a mirror, dropping any path that its present mirror added."""
    if not mirror or image.startswith(f"{mirror}/"):
        return image
    _, repository, suffix = _split(image)
    usual, mirror_path = _split(pinned)[1], mirror.partition("/")[2]
    if f"/{repository}".endswith(f"/{usual}"):
        return f"{mirror}/{usual}{suffix}"
    return f"{mirror}/{repository.removeprefix(f'{mirror_path}/')}{suffix}"


def _with_release(image: str, release: str, pinned: str) -> str:
    """Return the image with another tag, with or without a `v` as its repository writes it."""
    model = tag(image) if version(tag(image)) else tag(pinned)
    prefix = "v" if model.startswith("v") else ""
    return f"{image.removesuffix(_split(image)[2])}:{prefix}{release}"


def _may_hold(inherited: str, release: str) -> bool:
    """Say whether the inherited image's repository is likely to have this release.

    A mirror of upstream has upstream's tags, and a vendor's repository only the vendor's.
    """
    is_known = inherited.startswith(tuple(f"{r}/" for r in _STOCK_MIRRORS + _UPSTREAM_REGISTRIES))
    return not is_known and _is_vendor_build(tag(inherited)) == _is_vendor_build(release)


def choose(pinned: str, asked: str, inherited: str, mirror: str, cluster_mirror: str) -> str:
    """Return the image to run: the one that is set, else the inherited one, else our own.

    The mirror that the cluster names serves only the images that the charm itself picks.
    """
    if re.search("[:@]", asked) or (inherited and not asked):
        return mirrored(asked or inherited, mirror, pinned)
    release = tag(pinned).removeprefix("v") if asked in ("", PINNED) else asked
    if inherited and _may_hold(inherited, release):
        return mirrored(_with_release(inherited, release, pinned), mirror, pinned)
    cluster_mirror = "" if cluster_mirror in _STOCK_MIRRORS else cluster_mirror
    return mirrored(_with_release(pinned, release, pinned), mirror or cluster_mirror, pinned)
