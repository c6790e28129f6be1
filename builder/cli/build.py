import argparse
import functools
import os
from pathlib import Path

from packaging.requirements import Requirement

from builder.cli import console, results
from builder.cli.progress import Progress
from builder.errors import BuilderError, MachineError, Refusal, UsageError
from builder.resolve import releases, requirements
from builder.resolve.requirements import Requirements
from builder.schedule.coordinator import Coordinator
from builder.schedule.order import Order, fulfil
from builder.schedule.request import Request, Result
from builder.schedule.wheelhouse import Wheelhouse
from builder.upstream.pages import SDIST_SUFFIXES


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    named, listed = _read(arguments)
    houses = {}
    if folder := arguments.wheelhouse:
        several = len(settings.targets) > 1  # one file name can differ by target
        houses = {
            name: Wheelhouse(folder / name if several else folder) for name in settings.targets
        }

    with (
        Progress(verbose="verbose" in arguments) as progress,
        Coordinator.open(settings, progress) as coordinator,
    ):
        request = Request(coordinator, force=arguments.force)
        coordinator.private.scan()
        for file in map(request.add_local, listed.sdists):
            named.append(Requirement(f"{file.name}=={file.version}"))
        orders = [
            Order(request, name, named, listed, arguments.with_deps) for name in settings.targets
        ]
        for order in orders:
            order.choose_named()
        if arguments.dry_run:
            return _dry_run(orders, progress, as_json=arguments.json)
        fulfil(request, orders)
        by_order = [order.results() for order in orders]
        problems = [
            _fill(houses[order.target], order, own, progress)
            for order, own in zip(orders, by_order, strict=True)
            if houses
        ]

    asked = [result for own in by_order for result in own]
    keys = {(result["target"], result["name"], result["version"]) for result in asked}
    on_the_way = [result for key, result in request.results.items() if key not in keys]
    if arguments.json:
        console.dump([*asked, *on_the_way])
    else:
        for result in (*on_the_way, *asked):
            if result["status"] != "skipped" or not houses:
                results.show(result, None if houses else coordinator.site.root)
    for house, problem in zip(houses.values(), problems, strict=True):
        (console.tell if arguments.json else console.say)(
            f"{problem.message} {problem.remedy}".strip() if problem else _usage(house)
        )
    return max([results.exit_status(asked), *(one.exit_status for one in problems if one)])


def _read(arguments: argparse.Namespace) -> tuple[list[Requirement], Requirements]:
    if not (arguments.specs or arguments.requirement):
        raise UsageError("There is nothing to build.", "Try: builder build flexgen==0.1.2")
    named, listed = [], Requirements()
    for text in arguments.specs:
        if text.lower().endswith(SDIST_SUFFIXES) and "://" not in text:
            if not os.path.isfile(os.path.expanduser(text)):
                raise UsageError(f"There is no file {text}.", "Check the path.")
            listed.sdists.append(Path(text).expanduser())
        elif text.lower().endswith((".txt", ".toml", ".in")) and os.path.isfile(text):
            raise UsageError(f"{text} looks like a list of requirements.", f"Write -r {text}.")
        elif text.startswith((".", "/")) or text.lower().endswith(".whl"):
            raise UsageError(f"{text} is not an sdist.", "Make one with `python -m build --sdist`.")
        else:
            named.append(releases.parse_spec(text))
    for path in arguments.requirement:
        requirements.read(path, listed)
    for path in arguments.constraint:
        requirements.read(path, listed, constraints=True)
    for warning in listed.warnings:
        console.tell(f"warning: {warning}")
    return named, listed


def _dry_run(orders: list[Order], progress: Progress, *, as_json: bool) -> int:
    for order in orders:
        order.resolve(dry_run=True)
    rows = [row for order in orders for row in order.plan()]
    progress.close()
    if as_json:
        console.dump(rows)
    else:
        console.table(
            (
                row["action"],
                f"{row['name']} {row['version'] or ''}",
                row["target"],
                " ".join(filter(None, (_needed_by(row["needed_by"]), row["detail"]))),
            )
            for row in rows
        )
    unusable = any(one.verdict.status == "error" for order in orders for one in order.unbuildable)
    return 3 if unusable else int(any(row["action"] == "impossible" for row in rows))


def _needed_by(chain: list[str]) -> str:
    return f"[needed by {' -> '.join(chain)}]" if chain[1:] else "[asked for]"


def _fill(
    house: Wheelhouse, order: Order, own: list[Result], progress: Progress
) -> BuilderError | None:
    """Returns what is wrong with the wheelhouse, if anything."""
    entries, workshop = order.entries(), order.request.workshop
    names = [entry.name for entry in entries]
    if twice := next((name for name in names if names.count(name) > 1), None):
        return UsageError(f"{twice} is named twice, and a wheelhouse installs one version.")
    missing = sorted({result["name"] for result in own if results.exit_status([result])})
    house.write(entries, missing)
    for result in own:
        for entry in entries:
            if (entry.name, result["status"]) == (result["name"], "skipped"):
                result |= {"wheel": str(house.path / entry.filename), "sha256": entry.sha256}
                result["apt_runtime"] = list(entry.apt)
    if missing:
        return BuilderError(f"{house.path} is incomplete: it lacks {', '.join(missing)}.")
    try:
        show = functools.partial(progress.show, order.target)
        house.test(workshop, workshop.target(order.target), entries, show, whole=order.with_deps)
    except (Refusal, MachineError) as error:
        return error
    return None


def _usage(house: Wheelhouse) -> str:
    return (
        f"{house.path} installs offline. Copy it to the board, and run there, inside it:\n"
        "  xargs -r sudo apt-get install -y < apt-packages.txt\n"
        "  pip install --no-index --find-links . --require-hashes -r requirements.txt"
    )
