"""The arguments that commands share."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.shell_completion import CompletionItem

from orchestrator.cli import output
from orchestrator.findings import Refusal, has_errors

if TYPE_CHECKING:
    from orchestrator.cli.site import Site
    from orchestrator.profile.loaded import LoadedProfile
    from orchestrator.resolve.deployment import Deployment

Callback = Callable[..., Any]


class Source(NamedTuple):
    """A profile as the command line gives it."""

    reference: str
    sets: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()

    def as_typed(self) -> str:
        """For a command that m3deploy suggests. A --set may hold anything, and is left out."""
        import shlex

        return shlex.join([self.reference, *(word for node in self.nodes for word in ("--node", node))])

    def load(self) -> "LoadedProfile":
        from orchestrator.profile.load import load_profile

        return load_profile(self.reference, self.sets, self.nodes)

    def limited_to_named(self) -> "Site":
        """As `connected`, but visiting only the hosts that the command line gives, if it gives any.

        A host that the profile lists is reached as the profile says, and the layout stays whole.
        """
        from orchestrator.monitor.members import host_names
        from orchestrator.resolve.addresses import listed_nodes

        if self.nodes:
            with suppress(Refusal):  # the profile may list no nodes of its own
                whole = self._replace(nodes=()).connected(strict=False)
                named = host_names(self.nodes, "--node")
                if named <= whole.deployment.hosts.keys() and not any("@" in it for it in self.nodes):
                    return whole._replace(only=named)
        site = self.connected(strict=False)
        if not self.nodes and not any(setting.partition("=")[0].strip() == "nodes" for setting in self.sets):
            return site
        return site._replace(only={it.name for it in listed_nodes(site.loaded, site.loaded.profile.nodes)})

    def checked(self, quiet: bool = False) -> "tuple[LoadedProfile, Deployment]":
        from orchestrator.checks import check

        loaded = self.load()
        findings, deployment = check(loaded)
        if deployment is None or has_errors(findings):
            raise Refusal(*(finding for finding in findings if finding.severity != "note"))
        if not quiet:
            output.print_findings(
                [finding for finding in findings if finding.severity == "warning"], err=True
            )
        return loaded, deployment

    def connected(self, strict: bool = True) -> "Site":
        """Without `strict` no rule is checked: a profile that is being edited still finds what runs."""
        from orchestrator.cli.site import Site
        from orchestrator.resolve.build import resolve

        loaded, deployment = self.checked() if strict else (self.load(), None)
        if not loaded.profile.nodes:
            fix = "Add --node HOST, or extend it in a profile that lists `nodes`."
            raise Refusal(loaded.finding("no-nodes", "nodes", "the profile lists no nodes", fix))
        return Site(loaded, deployment or resolve(loaded), self.excluded)


def complete_profile(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
    import glob

    from orchestrator.profile.load import bundled_names

    names = [name for name in bundled_names() if name.startswith(incomplete)]
    if not names:
        return [CompletionItem(incomplete, type="file")]
    return [CompletionItem(name) for name in [*sorted(glob.glob(f"{glob.escape(incomplete)}*.y*ml")), *names]]


def profile_options(callback: Callback) -> Callback:
    """PROFILE and its overrides, handed on as `source`."""

    @click.argument("profile", shell_complete=complete_profile)
    @click.option("--node", "nodes", multiple=True, metavar="HOST", help="Use this node. Repeatable.")
    @click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Override a key. Repeatable.")
    @click.option("--exclude", multiple=True, metavar="HOST", help="Leave a dead node out. Repeatable.")
    @functools.wraps(callback)
    def with_source(
        profile: str, nodes: tuple[str, ...], sets: tuple[str, ...], exclude: tuple[str, ...], **others: Any
    ) -> Any:
        return callback(source=Source(profile, sets, nodes, exclude), **others)

    return with_source


def format_option(*further: str) -> Callable[[Callback], Callback]:
    def remember(ctx: click.Context, _: click.Parameter, value: str) -> str:
        ctx.meta[output.FORMAT] = value
        return value

    return click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", "json", *further]),
        default="text",
        callback=remember,
        help="How to print the result.",
    )


replica_option = click.option(
    "--replica",
    "replicas",
    multiple=True,
    metavar="NAME",
    help="Only this replica, or this host's. Repeatable.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask before changing what runs.")
