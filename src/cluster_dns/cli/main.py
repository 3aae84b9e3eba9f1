"""`cluster-dns`: its commands and their arguments. Each action is read from actions.yaml."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import click
import yaml

from cluster_dns.model.paths import TOP

_ABOUT = """Look at, change and repair a Kubernetes cluster's DNS.

Begin with `plan`, which writes nothing. It exits with 0; with 2 if something is held, refused or
wrong; and with 1 if it could not look."""
_TYPES = {"boolean": click.BOOL, "integer": click.INT}
_FORMAT = click.Option(
    ["--format", "form"],
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="How to write the results.",
)
_CONFIG = click.Option(
    ["--config"],
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="All the options, as a Juju config file. Without it, the stored ones hold.",
)
_CLUSTER = [
    click.Option(
        ["--kubeconfig"], metavar="FILE", help="In place of KUBECONFIG or ~/.kube/config."
    ),
    click.Option(["--context"], metavar="NAME", help="In place of the kubeconfig's current one."),
    _FORMAT,
]
_CONFIRM = "Let the change through that was shown as held."
_TAKE_OVER = "Take DNS from a Juju application that was removed by force."


class _Command(click.Command):
    """Messages say `reconcile confirm=true` to both edges, so that form is taken too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = {each.opts[0]: each for each in self.params if isinstance(each, click.Option)}
        words: list[str] = []
        for word in args:
            name, has_value, value = word.partition("=")
            is_value = words and words[-1] in flags and not flags[words[-1]].is_flag
            if is_value or not has_value or not (flag := flags.get(f"--{name}")):
                words.append(word)
            elif not flag.is_flag:
                words.append(f"--{word}")
            elif click.BOOL.convert(value, flag, ctx):
                words.append(f"--{name}")
        return super().parse_args(ctx, words)


def _run(name: str, /, form: str, **arguments: Any) -> NoReturn:
    from cluster_dns.cli import running  # which `--help` has no use for

    sys.exit(running.run(name, form == "json", arguments))


def _command(name: str, about: str, parameters: Sequence[click.Parameter]) -> click.Command:
    def callback(**arguments: Any) -> None:
        _run(name, **arguments)

    summary = " ".join(about.split()).partition(". ")[0].removesuffix(".")
    return _Command(
        name, help=about, short_help=f"{summary}.", params=list(parameters), callback=callback
    )


def _flag(name: str, declared: dict[str, Any], is_required: bool) -> click.Option:
    kind = _TYPES.get(str(declared["type"]), click.STRING)
    settings: dict[str, Any] = {"required": True} if is_required else {}
    if "default" in declared:
        settings |= {"default": declared["default"], "show_default": bool(declared["default"])}
    return click.Option(
        [f"--{name}"],
        type=click.IntRange(declared["minimum"]) if "minimum" in declared else kind,
        is_flag=kind is click.BOOL or None,
        help=declared["description"],
        **settings,
    )


def commands() -> click.Group:
    found = [
        _command("options", "List the options, with their defaults and meaning.", [_FORMAT]),
        _command("check", "Read the options in a file, with no cluster.", [_CONFIG, _FORMAT]),
        _command(
            "apply",
            "Make DNS as the options say, and wait until it rests.",
            [
                click.Option(["--confirm"], is_flag=True, help=_CONFIRM),
                click.Option(["--take-over"], is_flag=True, help=_TAKE_OVER),
                _CONFIG,
                *_CLUSTER,
            ],
        ),
        _command(
            "repair", "Put back what served, with all its settings, whoever owns it.", _CLUSTER
        ),
    ]
    for name, action in yaml.safe_load((TOP / "actions.yaml").read_text("utf-8")).items():
        declared, required = action.get("params", {}), action.get("required", ())
        flags = [_flag(key, each, key in required) for key, each in declared.items()]
        found.append(_command(name, action["description"], [*flags, _CONFIG, *_CLUSTER]))
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    return click.Group("cluster-dns", found, help=_ABOUT, context_settings=settings)


def _interrupt(*_: object) -> NoReturn:
    """Exit, so that what was begun is undone. A second Ctrl-C does not cut that short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.exit(130)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    commands().main(prog_name="cluster-dns")


if __name__ == "__main__":
    main()
