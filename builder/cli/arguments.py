"""Every command and flag. A flag that overrides a setting is stored as `set:<setting>`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from builder import __version__


class Command:
    """A subcommand's parser, with a method for each kind of flag."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self.add = parser.add_argument

    def switch(self, flags: str, text: str) -> None:
        self.add(*flags.split(), action="store_true", help=text)

    def repeated(self, flags: str, metavar: str, text: str, kind: type = str) -> None:
        self.add(*flags.split(), action="append", default=[], type=kind, metavar=metavar, help=text)

    def setting(self, flags: str, name: str, metavar: str, text: str, **options: Any) -> None:
        self.add(*flags.split(), dest=f"set:{name}", metavar=metavar, help=text, **options)

    def list_setting(self, flags: str, name: str, metavar: str, text: str) -> None:
        self.setting(flags, name, metavar, text, action="append")

    def switch_setting(self, flag: str, name: str, value: bool, text: str) -> None:
        self.add(flag, dest=f"set:{name}", action="store_const", const=value, help=text)


def _json(command: Command) -> None:
    command.switch("--json", "print JSON on stdout")


def _target(command: Command) -> None:
    text = "bullseye, bookworm[-arm64], trixie[-arm64] or one of your own; may be repeated"
    command.list_setting("-t --target", "targets", "T", text)
    command.repeated("--image", "REF", "take this Debian image as a target; may be repeated")
    command.repeated("--platform", "P", "of the --image: linux/arm/v7 (default) or linux/arm64")
    text = "this Python: the target's own, or else the official image of it"
    command.repeated("--python", "X.Y", text)


def _no_accel(command: Command) -> None:
    command.switch_setting("--no-accel", "accel", False, "emulate the compilers and build tools")


def _building(command: Command) -> None:
    _target(command)
    command.setting("-j --jobs", "jobs", "N", "builds at a time (default: one a core)", type=int)
    _no_accel(command)


def _requesting(command: Command) -> None:
    _building(command)
    text = "also make manylinux wheels that carry their libraries"
    command.switch_setting("--self-contained", "self_contained", True, text)
    text = "take what a file or a lock wants from this index from upstream instead"
    command.list_setting("--same-as-upstream", "same_as_upstream", "HOST", text)


def _address(command: Command) -> None:
    command.setting("--host", "serve.host", "H", "default: 127.0.0.1")
    command.setting("--port", "serve.port", "N", "serve the index on this port", type=int)


def _serving(command: Command) -> None:
    _address(command)
    text = "list upstream's files beside ours"
    command.switch_setting("--list-upstream", "serve.list_upstream", True, text)


def _watching(command: Command) -> None:
    text = "a name, specifier or glob, or '*' for the whole index"
    command.list_setting("--watch", "watch.projects", "NAME", text)
    text = "watch what a requirements file lists"
    command.list_setting("-r --requirement", "watch.requirements", "FILE", text)
    text = "never build this name, specifier or glob"
    command.list_setting("--exclude", "watch.exclude", "NAME", text)
    text = "also build what they need at run time"
    command.switch_setting("--with-deps", "watch.with_deps", True, text)
    _requesting(command)


def _build(command: Command) -> None:
    text = "flexgen==0.1.2, a file, . or git+URL@REV"
    command.add("specs", nargs="*", metavar="SPEC|SDIST|FOLDER|git+URL", help=text)
    text = "requirements.txt, pyproject.toml, uv.lock, poetry.lock or pylock.toml"
    command.repeated("-r --requirement", "FILE", text, Path)
    for flag, what in (("--extra", "extra"), ("--group", "dependency group")):
        text = f"also this {what} of a lock file or pyproject.toml; may be repeated"
        command.repeated(flag, "NAME", text)
    command.switch("--no-default-groups", "leave out uv's dev group and its like")
    command.repeated("-c --constraint", "FILE", "limit versions to this file's", Path)
    command.switch("--with-deps", "also what they need at run time")
    text = "fill a folder that installs offline"
    command.add("-w", "--wheelhouse", type=Path, metavar="DIR", help=text)
    command.repeated("--apt", "PACKAGE", "add this Debian package to it; may be repeated")
    text = "put the named projects' manylinux wheels in this folder, to upload"
    command.add("--dist", type=Path, metavar="DIR", help=text)
    text = "run by sh in a clean container; {source} is the unpacked sdist"
    command.add("--test-command", metavar="COMMAND", help=text)
    text = "install this for the test command; may be repeated"
    command.repeated("--test-requires", "REQUIREMENT", text)
    command.switch("--force", "build even if a wheel exists")
    command.switch("--dry-run", "only say what would be done")


def parser() -> argparse.ArgumentParser:
    # These work before and after the command, so neither place may supply a default.
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("-v", "--verbose", action="store_true", help="say more")
    common.add_argument("--config", type=Path, metavar="FILE", help="default: ./config.toml")
    top = argparse.ArgumentParser(
        prog="builder",
        description="Build reproducible ARM wheels from sdists, and publish them in an index.",
        epilog="Try: builder build flexgen==0.1.2",
        parents=[common],
    )
    top.add_argument("--version", action="version", version=f"builder {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, *flag_groups: Callable[[Command], None]) -> Command:
        sentence = f"{text[0].upper()}{text[1:]}."
        new = Command(commands.add_parser(name, help=text, description=sentence, parents=[common]))
        for add_flags in flag_groups:
            add_flags(new)
        return new

    text = "build releases, sdists, projects or a requirements file"
    command("build", text, _build, _requesting, _json)
    one = command("shell", "open a shell in the container of a build", _target, _no_accel)
    one.add("spec", metavar="SPEC|SDIST|FOLDER")
    one.add("--command", dest="shell_command", metavar="COMMAND", help="run this in its place")
    one = command(
        "verify", "rebuild a wheel from its record and compare", _target, _no_accel, _json
    )
    one.add("subject", metavar="SPEC|WHEEL|RECORD", help="a release, or a path or URL")
    one.repeated("--inputs", "DIR|URL", "an index's inputs/ folder")
    one = command("explain", "say why a build ended as it did", _target, _json)
    one.add("subject", metavar="LOGFILE|SPEC", help="a pip log (- for stdin), or a release")
    one.switch("--recipe", "print its recipe, repairs included")

    one = command("run", "watch upstream, build, and with --port serve", _watching, _serving)
    one.setting("--interval", "watch.interval", "SECONDS", "between polls")
    text = "also build what installers ask for, while they wait"
    one.switch_setting("--on-demand", "on_demand.enabled", True, text)
    one = command("sweep", "one pass of `run`, for cron", _watching, _address, _json)
    one.setting("--budget", "watch.sweep_budget", "TIME", "such as 2h")
    command("serve", "serve the index", _serving)
    one = command("export", "write the public index as a static site")
    one.add("folder", type=Path, metavar="DIR")
    one.switch("--inputs", "with the kept inputs, so that others can verify from it")
    one = command("worker", "build for a coordinator on another machine", _building)
    one.add("--coordinator", required=True, metavar="URL", help="where `builder run` serves")
    one.add("--name", help="default: this host's name and the process id")

    command("status", "show the queue, results and causes of failure", _json)
    one = command("logs", "print a build's log", _target)
    one.add("spec", nargs="?", metavar="SPEC", help="default: the latest build")
    one.switch("-f --follow", "go on while it builds")
    one = command("retry", "build failed releases again", _building, _json)
    one.add("specs", nargs="*", metavar="SPEC")
    one.repeated("--cause", "CAUSE", "all that failed for this cause")
    one.switch("--queue", "leave them to `run` or `sweep`")
    one = command("yank", "tell installers to avoid a release", _target)
    one.add("spec", metavar="SPEC|WHEEL")
    one.add("--reason", default="", help="shown by installers")
    command("unyank", "undo a yank", _target).add("spec", metavar="SPEC|WHEEL")
    text = "delete a release or a wheel for good, with its logs and inputs"
    one = command("remove", text, _target)
    one.add("spec", metavar="SPEC|WHEEL")
    one.switch("--private", "leave what is public alone")
    one.switch("-y --yes", "do not ask first")
    one = command("private", "list the names that are marked private")
    one.repeated("--forget", "NAME", "undo a wrong mark")

    one = command("check", "compare the database, the files and the index", _json)
    one.switch("--repair", "restore all that can be restored")
    command("gc", "trim caches, images and logs to their limits")
    text = "check for this target; may be repeated"
    command("doctor", "check what this machine needs").list_setting(
        "-t --target", "targets", "T", text
    )
    one = command("images", "list, build, update or prune images", _target, _json)
    one.add("action", nargs="?", default="list", choices=("list", "build", "update", "prune"))
    one.add("names", nargs="*", metavar="TARGET")
    one.switch("--all", "prune the current base images too")
    return top
