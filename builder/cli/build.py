"""`builder build`"""

import argparse
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from builder.cli import console, results
from builder.cli.progress import Progress
from builder.errors import BuilderError, UsageError
from builder.jobs.request import BuildRequest
from builder.jobs.services import open_services
from builder.model.causes import Status
from builder.model.job import WheelTests
from builder.model.result import Result
from builder.pipeline.runtime import Action
from builder.pipeline.verdicts import SOURCE
from builder.resolve import releases, requirements
from builder.resolve.requirements import Requirements
from builder.upstream.pages import SDIST_SUFFIXES
from builder.wheelhouse.dry_run import PlannedStep, plan_steps
from builder.wheelhouse.fill import fill_wheelhouse
from builder.wheelhouse.folder import Wheelhouse
from builder.wheelhouse.target_build import TargetBuild, Wanted, build_all


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    named, listed = _read(arguments)
    tests = _tests(arguments, len(named) + len(listed.sdists))
    houses = {}
    if folder := arguments.wheelhouse:
        several = len(settings.targets) > 1  # one file name can differ by target
        houses = {
            name: Wheelhouse(folder / name if several else folder) for name in settings.targets
        }

    with (
        Progress(verbose="verbose" in arguments) as progress,
        open_services(settings, progress, listed.sdists) as services,
        services.context.cache.in_use(),
    ):
        context = services.context
        services.private_folder.scan()
        named += [Requirement(f"{file.name}=={file.version}") for file in context.index.local]
        wanted = Wanted(named, listed, tests, for_wheelhouse=bool(houses))
        request = BuildRequest(services, force=arguments.force)
        builds = [
            TargetBuild(context, services.store, request, wanted, name) for name in settings.targets
        ]
        if arguments.dry_run:
            steps = [one for b in builds for one in plan_steps(services, request, b)]
            progress.close()
            _show_plan(steps, as_json=arguments.json)
            unusable = results.exit_status([one for b in builds for one in b.unbuildable]) == 3
            return 3 if unusable else int(any(one.action == Action.IMPOSSIBLE for one in steps))
        build_all(request, builds)
        asked, problems = list[Result](), dict[Path, BuilderError | None]()
        for build in builds:
            if house := houses.get(build.target):
                show = functools.partial(progress.show, build.target)
                filled = fill_wheelhouse(context, house, build, show)
                asked += filled.results
                problems[house.path] = filled.problem
            else:
                asked += build.results()

    shown = {(result.target, result.name, result.version) for result in asked}
    on_the_way = [result for release, result in request.results.items() if release not in shown]
    if arguments.json:
        results.dump([*asked, *on_the_way])
    else:
        for result in (*on_the_way, *asked):
            if result.status != Status.SKIPPED or not houses:
                results.show(result, None if houses else services.site.root)
    say = console.tell if arguments.json else console.say
    for path, problem in problems.items():
        say(f"{problem.message} {problem.remedy}".strip() if problem else _usage(path))
    return max([results.exit_status(asked), *(p.exit_status for p in problems.values() if p)])


def _read(arguments: argparse.Namespace) -> tuple[list[Requirement], Requirements]:
    """Sort the arguments into specs and sdists, and read the files that they name."""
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


def _tests(arguments: argparse.Namespace, named: int) -> WheelTests:
    command = arguments.test_command
    if command is not None and not command.strip():
        raise UsageError("--test-command is empty.", "Give a command, or leave the flag out.")
    if arguments.test_requires and not command:
        raise UsageError("--test-requires is for --test-command.", "Give a command too.")
    if command and SOURCE in command and arguments.wheelhouse and named != 1:
        raise UsageError(
            f"With a wheelhouse the test command runs once, so {SOURCE} must mean one sdist.",
            "Name exactly one release or sdist on the command line.",
        )
    requires = tuple(str(releases.parse_spec(text)) for text in arguments.test_requires)
    return WheelTests(command=command, requires=requires, with_deps=arguments.with_deps)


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


def _usage(house: Path) -> str:
    return (
        f"{house} installs offline. Copy it to the board, and run there, inside it:\n"
        "  xargs -r sudo apt-get install -y < apt-packages.txt\n"
        "  pip install --no-index --find-links . --require-hashes -r requirements.txt"
    )
