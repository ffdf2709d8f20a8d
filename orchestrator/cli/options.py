"""The arguments that commands share."""

import functools
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.shell_completion import CompletionItem

from orchestrator.cli import output
from orchestrator.findings import Finding, Refusal, has_errors

if TYPE_CHECKING:
    from orchestrator.monitor.site import Site
    from orchestrator.profile.loaded import LoadedProfile
    from orchestrator.resolve.deployment import Deployment

Callback = Callable[..., Any]


class Source(NamedTuple):
    """A profile as the command line gives it."""

    reference: str
    sets: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    pool: str | None = None
    # Whether `reference` is no profile, but the name of a deployment on `nodes`.
    is_deployment: bool = False

    def as_typed(self) -> str:
        """The arguments for a command that m3deploy suggests. A --set may hold anything, and is left out."""
        import shlex

        if self.is_deployment:
            return "PROFILE"
        nodes = [word for node in self.nodes for word in ("--node", node)]
        return shlex.join([self.reference, *nodes, *(["--pool", self.pool] if self.pool and nodes else [])])

    def load(self) -> "LoadedProfile":
        from orchestrator.profile.load import load_profile

        return load_profile(self.reference, self.sets, self.nodes, pool=self.pool)

    def chosen(self, loaded: "LoadedProfile") -> "list[LoadedProfile]":
        """The pool that --pool names, or else all."""
        return [pool for pool in loaded.pools if self.pool in (None, pool.pool)]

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
                if named <= whole.deployment.hosts.keys() and not any("@" in host for host in self.nodes):
                    return whole._replace(only=named)
        site = self.connected(strict=False)
        if not self.nodes and not any(setting.partition("=")[0].strip() == "nodes" for setting in self.sets):
            return site
        return site._replace(
            only={node.name for pool in site.loaded.pools for node in listed_nodes(pool, pool.profile.nodes)}
        )

    def checked(self) -> "tuple[LoadedProfile, Deployment]":
        """The profile and its deployment, if no rule finds an error."""
        loaded, deployment, _ = self.inspected(may_defer=False)
        return loaded, deployment

    def checked_for(self, target: str) -> "tuple[LoadedProfile, Deployment]":
        """As `checked`, for a --target. Its own rules come first, since the usual fixes may not suit it."""
        from orchestrator.render.targets import as_seen_by, require_safe

        loaded = as_seen_by(target, self.load())
        output.warn(require_safe(target, loaded))
        return loaded, _reviewed(loaded, may_defer=False)[0]

    def inspected(self, may_defer: bool) -> "tuple[LoadedProfile, Deployment, dict[str, list[Finding]]]":
        """Load and check the profile. With `may_defer`, return the errors that only stop engines starting."""
        loaded = self.load()
        return loaded, *_reviewed(loaded, may_defer)

    def connected(self, strict: bool = True) -> "Site":
        """Load the profile as a `Site`, from which its nodes can be reached.

        Without `strict` no rule is checked, so a profile that is being edited still finds what runs.
        With it, the command must call the site's `require_startable` for the pools that it concerns.
        """
        from orchestrator.monitor.site import Site
        from orchestrator.profile.loaded import naming_pools
        from orchestrator.resolve.build import resolve

        if self.is_deployment:
            from orchestrator.monitor.on_call import found_on

            return found_on(self.nodes, self.sets, self.reference, self.pool)._replace(excluded=self.excluded)
        loaded, deployment, deferred = self.inspected(may_defer=True) if strict else (self.load(), None, {})
        if deferred and not loaded.has_nodes:
            raise Refusal(*naming_pools(deferred))
        require_nodes(loaded)
        return Site(loaded, deployment or resolve(loaded), self.excluded, None, self.pool, deferred)


def require_nodes(loaded: "LoadedProfile") -> None:
    if loaded.has_nodes:
        return
    pool = next(pool for pool in loaded.pools if not pool.profile.nodes)
    what, option = (f"pool {pool.pool}", f" --pool {pool.pool}") if loaded.other_pools else ("profile", "")
    fix = f"Add --node HOST{option}, or extend it in a profile that lists `nodes`."
    raise Refusal(pool.finding("no-nodes", "nodes", f"the {what} lists no nodes", fix))


def _reviewed(loaded: "LoadedProfile", may_defer: bool) -> "tuple[Deployment, dict[str, list[Finding]]]":
    from orchestrator.checks import review

    (findings, deployment), _, against_starting = review(loaded)
    deferred = against_starting if may_defer else {}
    if deployment is None or (has_errors(findings) and not deferred):
        raise Refusal(*(finding for finding in findings if finding.severity != "note"))
    output.warn(finding for finding in findings if finding.severity == "warning")
    return deployment, deferred


def period_seconds(context: click.Context, option: click.Parameter, period: str | None) -> int | None:
    """The value of a --since."""
    unit_seconds = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
    if period is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,6})([smhdw])", period.strip().lower())):
        raise click.BadParameter("Give a number and a unit, such as 90s, 10m, 12h, 7d or 4w.")
    return int(match[1]) * unit_seconds[match[2]]


def complete_profile(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
    import glob

    from orchestrator.profile.layers import bundled_names

    names = [name for name in bundled_names() if name.startswith(incomplete)]
    if not names:
        return [CompletionItem(incomplete, type="file")]
    return [CompletionItem(name) for name in [*sorted(glob.glob(f"{glob.escape(incomplete)}*.y*ml")), *names]]


def _source_options(
    callback: Callback, acts_on_pool: bool, visits_nodes: bool = True, needs_profile: bool = True
) -> Callback:
    about_pool = "Only this pool." if acts_on_pool else "The pool whose nodes --node gives."

    @click.argument("profile", required=needs_profile, shell_complete=complete_profile)
    @click.option("--node", "nodes", multiple=True, metavar="HOST", help="Use this node. Repeatable.")
    @click.option("--pool", metavar="NAME", help=about_pool)
    @click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Override a key. Repeatable.")
    @functools.wraps(callback)
    def with_source(
        profile: str,
        nodes: tuple[str, ...],
        pool: str | None,
        sets: tuple[str, ...],
        exclude: tuple[str, ...] = (),
        **others: Any,
    ) -> Any:
        if pool and not (nodes or acts_on_pool):
            raise click.UsageError("This command concerns every pool. Here --pool goes only with --node.")
        return callback(source=Source(profile, sets, nodes, exclude, pool), **others)

    exclude = click.option(
        "--exclude", multiple=True, metavar="HOST", help="Leave a dead node out. Repeatable."
    )
    return exclude(with_source) if visits_nodes else with_source


def profile_options(callback: Callback) -> Callback:
    """PROFILE and its overrides, handed on as `source`."""
    return _source_options(callback, acts_on_pool=False)


def pool_options(callback: Callback) -> Callback:
    """As `profile_options`, for a command that can act on one pool."""
    return _source_options(callback, acts_on_pool=True)


def on_call_options(acts_on_pool: bool = True, takes_hosts: bool = False) -> Callable[[Callback], Callback]:
    """As `pool_options`, but --deployment can stand in for PROFILE. HOST... is handed on as `hosts`."""

    def decorate(callback: Callback) -> Callback:
        @click.option("--deployment", metavar="NAME", help="In place of PROFILE: this deployment on --node.")
        @functools.wraps(callback)
        def with_deployment(source: Source, deployment: str | None, **others: Any) -> Any:
            # With no PROFILE, click takes the first HOST for one.
            if deployment and takes_hosts and source.reference:
                others["hosts"] = (source.reference, *others["hosts"])
            elif bool(deployment) == bool(source.reference):
                raise click.UsageError("Give either PROFILE, or --deployment NAME with --node HOST.")
            if deployment and not source.nodes:
                raise click.UsageError("--deployment needs --node HOST: any node that it runs on.")
            if takes_hosts:
                others["hosts"] = _host_names(others["hosts"])
            if deployment:
                source = source._replace(reference=deployment, is_deployment=True)
            return callback(source=source, **others)

        hosts = click.argument("hosts", nargs=-1, metavar="HOST...")
        command = hosts(with_deployment) if takes_hosts else with_deployment
        return _source_options(command, acts_on_pool, needs_profile=False)

    return decorate


def _host_names(entries: tuple[str, ...]) -> set[str]:
    from orchestrator.monitor.members import host_names

    if not entries:
        raise click.UsageError("Missing argument 'HOST...'.")
    return host_names(entries, "HOST")


def offline_options(acts_on_pool: bool = False) -> Callable[[Callback], Callback]:
    """As `profile_options`, for a command that visits no node and so has no --exclude."""
    return functools.partial(_source_options, acts_on_pool=acts_on_pool, visits_nodes=False)


def format_option(*further: str) -> Callable[[Callback], Callback]:
    def remember(ctx: click.Context, _: click.Parameter, value: str) -> str:
        ctx.meta[output.FORMAT] = value
        return value

    return click.option(
        "--format",
        type=click.Choice(["text", "json", *further]),
        default="text",
        callback=remember,
        expose_value=False,
        help="How to print the result.",
    )


def target_option(about: str) -> Callable[[Callback], Callback]:
    targets = click.Choice(["ansible", "kubernetes", "slurm"])
    return click.option("--target", type=targets, default="ansible", help=about)


def price_option(of_what: str) -> Callable[[Callback], Callback]:
    def finite(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
        if not math.isfinite(value or 0):
            raise click.BadParameter("must be a number")
        return value

    about = f"What {of_what} costs an hour."
    return click.option("--hourly-price", type=click.FloatRange(min=0), callback=finite, help=about)


replica_option = click.option(
    "--replica",
    "replicas",
    multiple=True,
    metavar="NAME",
    help="Only this replica, or this host's. Repeatable.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
