import importlib
import os
import pkgutil
import platform
import sys

import click

import benchmarks
from benchmarks.harness import BENCHMARKS

HEADINGS = ["Work", "Takes", "Beside", "Takes", "Ratio", "Goal"]


def print_row(cells: list[str]) -> None:
    click.echo(f"| {' | '.join(cells)} |")


@click.command()
@click.argument("names", nargs=-1)
@click.option("--runs", type=click.IntRange(1), help="Runs behind each median, in place of each one's own.")
@click.option("--list", "only_list", is_flag=True, help="Name the benchmarks, and run none.")
def main(names: tuple[str, ...], runs: int | None, only_list: bool) -> None:
    """Run the benchmarks NAMES, or all, and print a Markdown table. Exits with 1 if a goal is missed."""
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            importlib.import_module(f"benchmarks.{module.name}")
    if unknown := [name for name in names if name not in BENCHMARKS]:
        raise click.UsageError(f"There is no {', '.join(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    if only_list:
        for name, (measure, own_runs) in BENCHMARKS.items():
            click.echo(f"{name:12} {own_runs:2} x  {(measure.__doc__ or '').partition(chr(10))[0]}")
        return
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.\n")
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    missed = False
    for name in names or BENCHMARKS:
        measure, own_runs = BENCHMARKS[name]
        for row in measure(runs or own_runs):
            print_row(row.cells())
            missed |= row.missed
    sys.exit(missed)


main(prog_name="python -m benchmarks")
