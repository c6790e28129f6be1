"""`builder build`"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from builder.cli import console, results
from builder.cli.build_command import BuildCommand
from builder.cli.progress import Progress
from builder.config import Settings, validated
from builder.errors import UsageError
from builder.jobs.dry_run import PlannedStep
from builder.jobs.moved_images import check_images
from builder.jobs.services import open_services
from builder.jobs.target_build import Wanted, build_all
from builder.model import Recipe, Result, Status, WheelTests
from builder.pipeline.test.tester import SOURCE
from builder.projects.sdist_maker import NoSdist
from builder.resolve import own_projects, releases, requirements
from builder.resolve.formats import tool_sources
from builder.resolve.lines import COMMAND_LINE, Line, Requirements, Selection, normalised
from builder.resolve.runtime_resolver import Action
from builder.wheelhouse.contents import INSTALLER
from builder.wheelhouse.fill import Filled
from builder.wheelhouse.folder import Wheelhouse


def main(arguments: argparse.Namespace) -> int:
    try:
        return _build(arguments)
    except NoSdist as failure:
        if arguments.json:
            results.dump([failure.result])
        else:
            results.show(failure.result, None)
        return results.exit_status([failure.result])


def _build(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    specs, listed = _read(arguments, settings)
    asked_for = [project for project in listed.projects if not project.only_if_needed]
    tests = _tests(arguments, len(arguments.specs) or len(listed.sdists) + len(asked_for))
    houses, apt = {}, _apt(arguments)
    _check_dist(arguments)
    if folder := arguments.wheelhouse:
        several = len(settings.targets) > 1  # one file name can differ by target
        houses = {
            name: Wheelhouse(folder / name if several else folder) for name in settings.targets
        }

    with (
        Progress(verbose="verbose" in arguments) as progress,
        open_services(settings, progress) as services,
        services.cache.in_use(),
    ):
        services.private_folder.scan()
        check_images(settings, services.targets, services.store, progress)
        command = BuildCommand(services, force=arguments.force)
        request = command.request
        named = command.named(specs, listed, warn, arguments.dist, own_tests=not tests.command)
        wanted = Wanted(named, listed, tests, for_wheelhouse=bool(houses), apt=apt)
        builds = [command.for_target(wanted, name) for name in settings.targets]
        if arguments.dry_run:
            steps = [step for build in builds for step in command.dry_run(build)]
            progress.close()
            _show_plan(steps, as_json=arguments.json)
            unusable = results.exit_status([one for b in builds for one in b.unbuildable]) == 3
            return 3 if unusable else int(any(one.action == Action.IMPOSSIBLE for one in steps))
        asked, filled, dist = list[Result](), dict[Path, Filled](), None
        if arguments.dist:
            dist = command.make_dist(arguments.dist, builds)
            asked = dist.results
        else:
            build_all(request, builds)
            if settings.self_contained:
                request.make_self_contained([job for build in builds for job in build.all_jobs()])
            for build in builds:
                if house := houses.get(build.target):
                    filled[house.path] = command.fill(house, build)
                asked += filled[house.path].results if house else build.results()

    shown = {(result.target, result.name, result.version) for result in asked}
    on_the_way = [result for release, result in request.results.items() if release not in shown]
    if arguments.json:
        results.dump([*asked, *on_the_way])
    else:
        for result in (*on_the_way, *asked):
            if result.status != Status.SKIPPED or result.warnings or not houses:
                results.show(result, None if houses or dist else services.store)
    say = console.tell if arguments.json else console.say
    if dist and dist.paths:
        say("\n  ".join(["Ready to upload:", *map(str, dist.paths)]))
    for path, one in filled.items():
        say(_summary(path, one))
    problems = (one.problem.exit_status for one in filled.values() if one.problem)
    return max([results.exit_status(asked), *problems])


def _read(arguments: argparse.Namespace, settings: Settings) -> tuple[list[Line], Requirements]:
    """Read the specs, and the files that the flags name."""
    if not (arguments.specs or arguments.requirement):
        raise UsageError("There is nothing to build.", "Try: builder build flexgen==0.1.2")
    specs, listed = read_specs(arguments.specs)
    selection = Selection(
        normalised(arguments.extra),
        normalised(arguments.group),
        not arguments.no_default_groups,
        settings.same_as_upstream,
    )
    for path in arguments.requirement:
        requirements.read(path, listed, selection)
    for path in arguments.constraint:
        requirements.read(path, listed, selection, constraints=True)
    listed.check_selection(selection)
    for warning in dict.fromkeys(listed.warnings):
        warn(warning)
    # A release that is named is built even if upstream has a wheel, unless a file forbids that.
    listed.lines += [one for one in specs if listed.indexes.only_binary(one.requirement.name)]
    return [one for one in specs if not listed.indexes.only_binary(one.requirement.name)], listed


def read_specs(texts: Sequence[str]) -> tuple[list[Line], Requirements]:
    """Sort what the command line names into specs, sdists and projects."""
    specs, listed = [], Requirements()
    for text in texts:
        if requirements.is_sdist_path(text):
            if not os.path.isfile(os.path.expanduser(text)):
                raise UsageError(f"There is no file {text}.", "Check the path.")
            listed.sdists.append(Path(text).expanduser())
        elif text.lower().endswith((".txt", ".toml", ".in", ".lock")) and os.path.isfile(text):
            raise UsageError(f"{text} looks like a list of requirements.", f"Write -r {text}.")
        elif own_projects.names_a_place(text) or text.lower().endswith(".whl"):
            tool_sources.add_project(listed, own_projects.parse(text, COMMAND_LINE, [Path()]))
        else:
            specs.append(Line(releases.parse_spec(text), COMMAND_LINE))
    return specs, listed


def warn(text: str) -> None:
    console.tell(f"warning: {text}")


def _tests(arguments: argparse.Namespace, named: int) -> WheelTests:
    command = arguments.test_command
    if command is not None and not command.strip():
        raise UsageError("--test-command is empty.", "Give a command, or leave the flag out.")
    if arguments.test_requires and not command:
        raise UsageError("--test-requires is for --test-command.", "Give a command too.")
    if command and SOURCE in command and arguments.wheelhouse and named != 1:
        raise UsageError(
            f"With a wheelhouse the test command runs once, so {SOURCE} must mean one sdist.",
            "Name exactly one release, sdist or folder on the command line.",
        )
    requires = tuple(str(releases.parse_spec(text)) for text in arguments.test_requires)
    return WheelTests(command=command, requires=requires, with_deps=arguments.with_deps)


def _check_dist(arguments: argparse.Namespace) -> None:
    if not (folder := arguments.dist):
        return
    if arguments.wheelhouse:
        raise UsageError("--dist does not go with --wheelhouse.", "Give a command for each.")
    if not arguments.specs:
        raise UsageError(
            "--dist holds the projects that you name.", "Try: builder build . --dist dist"
        )
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Give --dist a folder.")


def _apt(arguments: argparse.Namespace) -> Sequence[str]:
    if arguments.apt and not arguments.wheelhouse:
        raise UsageError(
            "--apt adds a Debian package to a wheelhouse.",
            "Give --wheelhouse too. To build with a package, put it under `apt` in a recipe.",
        )
    names = " ".join(arguments.apt).replace(",", " ").split()
    return validated(Recipe, {"apt": names}, "--apt", Path()).apt


def _show_plan(steps: Sequence[PlannedStep], *, as_json: bool) -> None:
    if as_json:
        console.dump([step.model_dump(mode="json") for step in steps])
        return
    rows = []
    for step in steps:
        chain = step.needed_by
        why = f"[needed by {' -> '.join(chain)}]" if chain[1:] else "[asked for]"
        release = f"{step.name} {step.version or ''}"
        rows.append((step.action, release, step.target, f"{why} {step.detail or ''}"))
    console.table(rows)


def _summary(house: Path, filled: Filled) -> str:
    lines = [f"{house}:", *(f"  {line}" for line in filled.changes)] if filled.changes else []
    if problem := filled.problem:
        return "\n".join([*lines, f"{problem.message} {problem.remedy}".strip()])
    head = f"{house} installs offline. Copy it to the board, and run there, inside it:"
    return "\n".join([*lines, head, f"  sh {INSTALLER} ~/venv"])
