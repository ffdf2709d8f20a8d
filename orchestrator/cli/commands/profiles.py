from typing import TYPE_CHECKING, NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import format_option
from orchestrator.cli.result import Result

if TYPE_CHECKING:
    from orchestrator.catalog.bundled import Bundled


class Profiles(NamedTuple):
    profiles: "list[Bundled]"


@click.command()
@click.option("--verbose", "-v", is_flag=True, help="Also show each one's model, source and caveats.")
@format_option()
def command(verbose: bool) -> Result:
    """List the bundled profiles, and how far each has been proven.

    \b
    Example:
      m3deploy profiles --verbose
    """
    from orchestrator.catalog.bundled import STATUSES, bundled_profiles

    listed = bundled_profiles()
    header = ["NAME", "DEVICES", "NODES", "ENGINE", "HOLDS", "STATUS"]
    header += ["MODEL", "SOURCE"] if verbose else []
    rows = [_cells(each, verbose) for each in listed]
    legend = [f"{status}: {meaning}" for status, meaning in STATUSES.items()]
    legend.append(
        "HOLDS is one replica's requests at once, each of the whole context, as `fit` estimates it."
    )
    text = [*output.table(header, rows), "", *legend, "This project has run nothing on an accelerator."]
    return Result(Profiles(listed), text)


def _cells(profile: "Bundled", verbose: bool) -> list[str]:
    devices = " + ".join(f"{pool.devices} x {pool.accelerator}" for pool in profile.pools)
    engine = profile.engine or "several"
    cells = [profile.name, devices, str(profile.nodes), engine, _holds(profile.name), profile.status]
    if verbose:
        cells += [profile.model or "", "; ".join(filter(None, [profile.source, profile.note]))]
    return cells


def _holds(name: str) -> str:
    from orchestrator.checks import fit
    from orchestrator.profile.load import load_profile

    loaded = load_profile(name)
    requests, context = fit(loaded).full_requests, loaded.profile.serving.max_context
    if loaded.other_pools or requests is None or not context:
        return "-"
    return f"{requests * loaded.profile.parallel.data} x {context / 1024:.0f}k"
