"""Every command and flag. A flag that overrides a setting is stored as `set:<setting>`."""

import argparse
from pathlib import Path
from typing import Any

from builder import __version__

_FLAGS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "json": (("--json",), {"action": "store_true", "help": "print JSON on stdout"}),
    "target": (
        ("-t", "--target"),
        {
            "dest": "set:targets",
            "action": "append",
            "metavar": "T",
            "help": "bullseye, bookworm, trixie or one of your own; may be repeated",
        },
    ),
    "image": (
        ("--image",),
        {
            "action": "append",
            "default": [],
            "metavar": "REF",
            "help": "take this Debian image as a target; may be repeated",
        },
    ),
    "python": (
        ("--python",),
        {
            "action": "append",
            "default": [],
            "metavar": "X.Y",
            "help": "this Python: the target's own, or else the official image of it",
        },
    ),
    "self-contained": (
        ("--self-contained",),
        {
            "dest": "set:self_contained",
            "action": "store_const",
            "const": True,
            "help": "also make manylinux wheels that carry their libraries",
        },
    ),
    "same-as-upstream": (
        ("--same-as-upstream",),
        {
            "dest": "set:same_as_upstream",
            "action": "append",
            "metavar": "HOST",
            "help": "take what a file or a lock wants from this index from upstream instead",
        },
    ),
    "jobs": (
        ("-j", "--jobs"),
        {
            "dest": "set:jobs",
            "type": int,
            "metavar": "N",
            "help": "builds at a time (default: one a core)",
        },
    ),
    "no-accel": (
        ("--no-accel",),
        {
            "dest": "set:accel",
            "action": "store_const",
            "const": False,
            "help": "emulate every tool",
        },
    ),
    "host": (("--host",), {"dest": "set:serve.host", "metavar": "H", "help": "default: 127.0.0.1"}),
    "port": (
        ("--port",),
        {
            "dest": "set:serve.port",
            "type": int,
            "metavar": "N",
            "help": "serve the index on this port",
        },
    ),
    "list-upstream": (
        ("--list-upstream",),
        {
            "dest": "set:serve.list_upstream",
            "action": "store_const",
            "const": True,
            "help": "list upstream's files beside ours",
        },
    ),
    "watch": (
        ("--watch",),
        {
            "dest": "set:watch.projects",
            "action": "append",
            "metavar": "NAME",
            "help": "a name, specifier or glob, or '*' for the whole index",
        },
    ),
    "watch-file": (
        ("-r", "--requirement"),
        {
            "dest": "set:watch.requirements",
            "action": "append",
            "metavar": "FILE",
            "help": "watch what a requirements file lists",
        },
    ),
    "exclude": (
        ("--exclude",),
        {
            "dest": "set:watch.exclude",
            "action": "append",
            "metavar": "NAME",
            "help": "never build this name, specifier or glob",
        },
    ),
    "watch-deps": (
        ("--with-deps",),
        {
            "dest": "set:watch.with_deps",
            "action": "store_const",
            "const": True,
            "help": "also build what they need at run time",
        },
    ),
}
_WATCHING = (
    "watch",
    "watch-file",
    "exclude",
    "watch-deps",
    "same-as-upstream",
    "self-contained",
    "target",
    "jobs",
    "no-accel",
    "host",
    "port",
)


def parser() -> argparse.ArgumentParser:
    # These work before and after the command, so neither place may supply a default.
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("-v", "--verbose", action="store_true", help="say more")
    common.add_argument("--config", type=Path, metavar="FILE", help="default: ./config.toml")
    top = argparse.ArgumentParser(
        prog="builder",
        description="Build reproducible armv7l wheels from sdists, and publish them in an index.",
        epilog="Try: builder build flexgen==0.1.2",
        parents=[common],
    )
    top.add_argument("--version", action="version", version=f"builder {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, *flags: str) -> argparse.ArgumentParser:
        one = commands.add_parser(
            name, help=text, description=f"{text[0].upper()}{text[1:]}.", parents=[common]
        )
        # Wherever a target can be named, it can be named by its image or its Python.
        for flag in (*flags, *(("image", "python") if "target" in flags else ())):
            one.add_argument(*_FLAGS[flag][0], **_FLAGS[flag][1])
        return one

    one = command(
        "build",
        "build releases, sdists, projects or a requirements file",
        "target",
        "self-contained",
        "same-as-upstream",
        "jobs",
        "no-accel",
        "json",
    )
    one.add_argument(
        "specs",
        nargs="*",
        metavar="SPEC|SDIST|FOLDER|git+URL",
        help="flexgen==0.1.2, a file, . or git+URL@REV",
    )
    files: dict[str, Any] = {"action": "append", "type": Path, "default": [], "metavar": "FILE"}
    one.add_argument(
        "-r",
        "--requirement",
        **files,
        help="requirements.txt, pyproject.toml, uv.lock, poetry.lock or pylock.toml",
    )
    for flag, what in (("--extra", "extra"), ("--group", "dependency group")):
        text = f"also this {what} of a lock file or pyproject.toml; may be repeated"
        one.add_argument(flag, action="append", default=[], metavar="NAME", help=text)
    one.add_argument(
        "--no-default-groups", action="store_true", help="leave out uv's dev group and its like"
    )
    one.add_argument("-c", "--constraint", **files, help="limit versions to this file's")
    one.add_argument("--with-deps", action="store_true", help="also what they need at run time")
    one.add_argument(
        "-w", "--wheelhouse", type=Path, metavar="DIR", help="fill a folder that installs offline"
    )
    one.add_argument(
        "--test-command",
        metavar="COMMAND",
        help="run by sh in a clean container; {source} is the unpacked sdist",
    )
    one.add_argument(
        "--test-requires",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="install this for the test command; may be repeated",
    )
    one.add_argument("--force", action="store_true", help="build even if a wheel exists")
    one.add_argument("--dry-run", action="store_true", help="only say what would be done")

    one = command(
        "verify", "rebuild a wheel from its record and compare", "target", "no-accel", "json"
    )
    one.add_argument("subject", metavar="SPEC|WHEEL|RECORD", help="a release, or a path or URL")
    one.add_argument(
        "--inputs", action="append", default=[], metavar="DIR|URL", help="an index's inputs/ folder"
    )

    one = command("explain", "say why a build ended as it did", "target", "json")
    one.add_argument(
        "subject", metavar="LOGFILE|SPEC", help="a pip log (- for stdin), or a release"
    )
    one.add_argument("--recipe", action="store_true", help="print its recipe, repairs included")

    one = command(
        "run", "watch upstream, build, and with --port serve", *_WATCHING, "list-upstream"
    )
    one.add_argument(
        "--interval", dest="set:watch.interval", metavar="SECONDS", help="between polls"
    )
    one = command("sweep", "one pass of `run`, for cron", *_WATCHING, "json")
    one.add_argument("--budget", dest="set:watch.sweep_budget", metavar="TIME", help="such as 2h")
    command("serve", "serve the index", "host", "port", "list-upstream")

    one = command(
        "worker", "build for a coordinator on another machine", "target", "jobs", "no-accel"
    )
    one.add_argument(
        "--coordinator", required=True, metavar="URL", help="where `builder run` serves"
    )
    one.add_argument("--name", help="default: this host's name and the process id")

    command("status", "show the queue, results and causes of failure", "json")
    one = command("logs", "print a build's log", "target")
    one.add_argument("spec", nargs="?", metavar="SPEC", help="default: the latest build")
    one.add_argument("-f", "--follow", action="store_true", help="go on while it builds")
    one = command("retry", "build failed releases again", "target", "jobs", "no-accel", "json")
    one.add_argument("specs", nargs="*", metavar="SPEC")
    one.add_argument("--cause", action="append", default=[], help="all that failed for this cause")
    one.add_argument("--queue", action="store_true", help="leave them to `run` or `sweep`")
    one = command("yank", "tell installers to avoid a release", "target")
    one.add_argument("spec", metavar="SPEC|WHEEL")
    one.add_argument("--reason", default="", help="shown by installers")
    command("unyank", "undo a yank", "target").add_argument("spec", metavar="SPEC|WHEEL")
    one = command(
        "remove", "delete a release or a wheel for good, with its logs and inputs", "target"
    )
    one.add_argument("spec", metavar="SPEC|WHEEL")
    one.add_argument("--private", action="store_true", help="leave what is public alone")
    one.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    one = command("private", "list the names that are marked private")
    one.add_argument(
        "--forget", action="append", default=[], metavar="NAME", help="undo a wrong mark"
    )
    one = command("check", "compare the database, the files and the index", "json")
    one.add_argument("--repair", action="store_true", help="restore all that can be restored")
    command("gc", "trim caches, images and logs to their limits")
    command("doctor", "check what this machine needs")
    one = command("images", "list, build, update or prune images", "target", "json")
    one.add_argument(
        "action", nargs="?", default="list", choices=("list", "build", "update", "prune")
    )
    one.add_argument("names", nargs="*", metavar="TARGET")
    one.add_argument("--all", action="store_true", help="prune the current base images too")
    return top
