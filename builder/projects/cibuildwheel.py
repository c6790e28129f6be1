"""Turns a project's [tool.cibuildwheel] into a recipe and tests, and names what it leaves out."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from builder.errors import UsageError
from builder.model import Recipe, Target, WheelTests
from builder.pipeline.plan.planner import ENVIRONMENT
from builder.projects import shell_text
from builder.projects.ci_commands import Step, take_apart
from builder.projects.cibuildwheel_options import Options
from builder.projects.project_folder import ProjectFolder
from builder.resolve.formats.pyproject import group_lines
from builder.resolve.releases import parse_spec
from builder.resolve.requirements import MAX_DEPTH, logical_lines
from builder.upstream import Debian

_FOLLOWED = re.compile(
    "before-(all|build|test)|config-settings|environment"
    "|test-(command|environment|extras|groups|requires|skip|sources)"
)
# These choose platforms and cibuildwheel's own tools, which builder's flags do.
_NOT_ABOUT_THE_WHEEL = re.compile(
    "archs|build|build-verbosity|container-engine|dependency-versions|enable|skip|xbuild-.*"
    "|free-threaded-support|pyodide-version|m(any|usl)linux-.*-image"
)
_DEBIAN_NAMES = {"gcc-c++": "g++", "gcc-gfortran": "gfortran", "procps-ng": "procps"}
# None of these changes which projects pip installs.
_IDLE_PIP_OPTIONS = re.compile(
    r"-[Uqv]+|--(upgrade|quiet|verbose|no-deps|no-cache-dir|prefer-binary|require-hashes|system)"
    r"|--(hash|no-binary|only-binary)=.*"
)
_TEST_ENVIRONMENT = {"PATH": "/env/bin:/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp"}


@dataclass
class Translation:
    """Of one project, for one target. Its methods raise ValueError or TypeError for a bad value."""

    tables: dict[str, Any]  # of its pyproject.toml
    folder: ProjectFolder
    target: Target
    debian: Debian
    left_out: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        build = f"{self.target.abi}-manylinux_{self.target.architecture.machine}"
        self._options = Options.read(self.tables["tool"]["cibuildwheel"], build)
        for key, values in sorted(self._options.values.items()):
            # A front end makes a difference only with arguments.
            is_plain = key == "build-frontend" and "args" not in str(values)
            is_known = _FOLLOWED.fullmatch(key) or _NOT_ABOUT_THE_WHEEL.fullmatch(key)
            if any(values) and not (is_known or is_plain):
                self.left_out.append(key)

    def recipe(self, root: str, sdist_paths: frozenset[str] | None) -> Recipe:
        """`root` is where the project is built. `sdist_paths` is None until there is an sdist."""
        steps = [self._step(key) for key in ("before-all", "before-build")]
        commands = (_at(root, step.command) for step in steps if step.command)
        named = {name for step in steps if step.command for name in step.files}
        absent = sorted(named - sdist_paths) if sdist_paths is not None else []
        settings = self._options.settings("config-settings")
        variables = self._variables("environment", ENVIRONMENT | {"PWD": root})
        limiting = " ".join(variables.pop(f"PIP_{kind}CONSTRAINT", "") for kind in ("", "BUILD_"))
        for name in [name for name in variables if name.startswith(("PIP_", "UV_"))]:
            del variables[name]  # builder itself installs the requirements
            self.left_out.append(f"{name} in environment")
        return Recipe(
            apt=tuple(one for step in steps for one in self._in_debian(step.system_packages)),
            requires=self._requirements(one for step in steps for one in step.pip_commands),
            constraints=self._requirements(
                ["-r", name.removeprefix(f"{root}/")] for name in limiting.split()
            ),
            environment=variables,
            config_settings={
                name: tuple(_at(root, one) for one in values) for name, values in settings.items()
            },
            patches=tuple(_adding(name, self.folder.read(name)) for name in absent),
            before_build=tuple(shlex.join(["bash", "-c", command]) for command in commands),
        )

    def tests(self, root: str) -> WheelTests:
        """`root` is where a test finds the project's files."""
        options, command = self._options, self._options.command("test-command")
        if "{wheel}" in command:
            self.left_out.append("test-command, as it names {wheel}")
        if not command or "{wheel}" in command or options.selects("test-skip"):
            return WheelTests()
        before, known = self._step("before-test"), _TEST_ENVIRONMENT | {"PWD": root}
        self.left_out += (f"{name} in before-test" for name in before.system_packages)
        variables = self._variables("environment", known)
        variables |= self._variables("test-environment", known | variables)
        lines = [f"export {shlex.join(map('='.join, variables.items()))};"]
        lines += [f"(cd {shlex.quote(root)}\n{before.command}\n) || exit"] if before.command else []
        if sources := options.words("test-sources"):
            copy = f"cp -a --parents {shlex.join(sources)} /tmp/work"
            lines.append(f"(cd {shlex.quote(root)} && {copy}) || exit")

        groups, project = self.tables.get("dependency-groups", {}), self.tables.get("project", {})
        listed = [one for name in options.words("test-groups") for one in group_lines(groups, name)]
        # As plain requirements where they can be, since a lock file would bar those of an extra.
        stated = project.get("optional-dependencies", {})
        extras = ",".join(options.words("test-extras")).replace(",", " ").split()
        listed += (one for name in extras for one in stated.get(name, ()))
        wanted = [options.words("test-requires"), *before.pip_commands, listed]
        return WheelTests(
            command=shlex.join(["bash", "-c", _at(root, "\n".join([*lines, command]))]),
            requires=self._requirements(wanted),
            extras=tuple(name for name in extras if name not in stated),
        )

    def _step(self, key: str) -> Step:
        step = take_apart(self._options.command(key), self.folder)
        if step.obstacle:
            self.left_out.append(f"{key}, as {step.obstacle}")
        return step

    def _variables(self, key: str, known: dict[str, str]) -> dict[str, str]:
        """Read variables, each of which may use those before it."""
        # With this set, projects insist on their extensions.
        found, written = (
            {"CIBUILDWHEEL": "1"},
            shell_text.assignments(self._options.assignments(key)),
        )
        if written is None:
            self.left_out.append(key)
        for name, word in written or ():
            value = shell_text.expanded(_at(known["PWD"], word), known | found)
            # With a PATH of its own, a build would miss its requirements.
            if value is None or (name == "PATH" and known["PATH"] not in value):
                self.left_out.append(f"{name} in {key}")
            else:
                found[name] = value
        return found

    def _in_debian(self, names: Sequence[str]) -> Iterator[str]:
        """Find Debian's packages for those that apt, yum or dnf is to install."""
        for name in dict.fromkeys(names):
            plain = "perl" if name.startswith("perl-") else _DEBIAN_NAMES.get(name, name)
            if not re.fullmatch(r"[A-Za-z0-9][\w+.-]+", name):
                self.left_out.append(f"the package {name}")
            elif re.match(r"(epel|python[\d.]*)-(release|dev)", name):
                continue  # the build has Python's headers, and needs no other repository
            elif self.debian.archive(self.target).versions([plain]):
                yield plain
            elif found := self.debian.contents(self.target).find("prose", plain):
                yield found[0][0]
            else:
                self.left_out.append(f"the package {name}, which Debian lacks")

    def _requirements(self, pip_commands: Iterable[Sequence[str]]) -> tuple[str, ...]:
        found = (one for arguments in pip_commands for one in self._of_pip(arguments, ()))
        return tuple(dict.fromkeys(found))

    def _of_pip(self, arguments: Sequence[str], inside: tuple[str, ...]) -> list[str]:
        """List what `pip install` would install; nothing, if one argument is not understood.

        `inside` has the requirements files that have led here.
        """
        found, words = list[str](), iter(arguments)
        try:
            for word in words:
                if match := re.fullmatch(r"(?:-r|--requirement=?)\s*(.*)", word):
                    found += self._of_file(_at(".", match[1] or next(words, "")), inside)
                elif not _IDLE_PIP_OPTIONS.fullmatch(word):
                    found.append(str(parse_spec(word)))
        except UsageError:
            self.left_out.append(f"pip install {' '.join(arguments)}")
            return []
        return found

    def _of_file(self, path: str, inside: tuple[str, ...]) -> Iterator[str]:
        name = self.folder.find(path, posixpath.dirname(inside[-1]) if inside else "")
        if name is None or name in inside or len(inside) >= MAX_DEPTH:
            raise UsageError(f"{path} cannot be read.")
        for _, line in logical_lines(self.folder.read(name)):
            words = line.split() if line.startswith("-") else re.split(r"\s+(?=--hash=)", line)
            yield from self._of_pip(words, (*inside, name))


def _at(root: str, text: str) -> str:
    """Put the project's real folder in a text. In cibuildwheel's container it is /project."""
    return re.sub(r"\{project\}|\{package\}|(?<![\w./}-])/project(?![\w.-])", lambda _: root, text)


def _adding(name: str, text: str) -> str:
    """Write the patch that adds a file to an sdist that leaves it out."""
    lines = text.removesuffix("\n").split("\n")
    head = f"diff --git a/{name} b/{name}\nnew file mode 100755\n--- /dev/null\n+++ b/{name}\n"
    return f"{head}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)
