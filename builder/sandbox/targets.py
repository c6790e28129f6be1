"""Looks targets up by name, and works out the Debian packages of their images."""

import functools
import posixpath
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from debian.deb822 import Deb822

from builder.config import OwnTarget
from builder.errors import DockerError, MachineError, UsageError
from builder.keys import key_of
from builder.model import Layer, Target, shipped_target, shipped_targets
from builder.sandbox.base_images import DPKG_STATUS, BaseImage, BaseImages, BasesOf, architecture_in
from builder.sandbox.replies import ImagePython
from builder.sandbox.scripts import Script, Scripts, script_files
from builder.text import decode
from builder.upstream import Cache, Debian
from builder.upstream.apt import ESSENTIAL

OLDEST_PYTHON = (3, 9)  # that the scripts in images/ run on
_OS_RELEASE = "/etc/os-release"
_PROBE = "probes/image_python.py"


class Targets:
    """The shipped targets, and those that start from the user's own images."""

    def __init__(
        self,
        own: Mapping[str, OwnTarget],
        debian: Debian,
        bases: BasesOf,
        scripts: Scripts,
        cache: Cache,
        progress: Callable[[str, str], None],
    ) -> None:
        """`progress` takes a target's name, and a line about the pull of its image."""
        self._own, self._debian, self._cache = own, debian, cache
        self._bases, self._scripts, self._progress = bases, scripts, progress
        self._found, self._guard = dict(shipped_targets()), threading.Lock()

    def get(self, name: str, *, update: bool = False) -> Target:
        """Find a target, pulling its image if Docker lacks that. `update` pulls it again."""
        if name not in self._found or (update and name in self._own):
            with self._guard:
                if update or name not in self._found:
                    self._found[name] = self._from_own_image(name, update)
        return self._found[name]

    def suite_of(self, name: str) -> str | None:
        """Name a target's Debian release, unless its image cannot be had just now."""
        try:
            return self.get(name).suite
        except MachineError:
            return None

    def layers(self, target: Target, *package_sets: Sequence[str]) -> tuple[Layer, ...]:
        """Resolve the target's runtime layer, then one layer for each set of packages."""
        self._debian.refresh(target)
        archive = self._debian.archive(target)
        if target.image_id:
            return archive.layers([(), *package_sets], self._status(target))
        return archive.layers([(ESSENTIAL, *target.runtime_packages), *package_sets])

    def installed(self, target: Target) -> set[str]:
        """Name the packages that any system of this target has."""
        return set(self.image_packages(target) or target.implied_packages)

    def image_packages(self, target: Target) -> dict[str, str]:
        """Map each package of the user's own image to its version. A shipped target has none."""
        if not target.image_id:
            return {}
        return {
            package["Package"]: package["Version"]
            for package in Deb822.iter_paragraphs(self._status(target), use_apt_pkg=False)
            if package.get("Status") == "install ok installed"
        }

    def _status(self, target: Target) -> str:
        bases = self._bases(target.architecture)
        image_id = bases.locked(target, functools.partial(self._progress, target.name))
        return self._system_file(bases, image_id, DPKG_STATUS)

    def _from_own_image(self, name: str, update: bool) -> Target:
        own = self._own.get(name)
        if own is None:
            raise MachineError(f"No target {name} is set up here.", f"Add [target.{name}].")
        image = self._image_of(name, own, update)
        target = self._release_of(own, image.id).replace(
            name=name,
            image=own.image,
            image_id=image.id,
            image_digest=image.digest,
            runtime_packages=(),
            image_environment={},
        )
        target = self._with_its_python(target, image.id, own.python)
        if target.python.startswith("/usr/bin/"):
            return target
        # It is not Debian's Python, so it has its own headers.
        packages = tuple(one for one in target.build_packages if "python" not in one)
        return target.replace(build_packages=packages)

    def _image_of(self, name: str, own: OwnTarget, update: bool) -> BaseImage:
        """Take the image that Docker has by this name if it fits, and else one of our own."""
        bases, reference = self._bases(own.architecture), own.image
        local = bases.local(reference)
        if local and (local.is_labelled or bases.fits(local.id)):
            return local
        if not update and (pulled := bases.pulled(name, reference)):
            return pulled
        if local and local.digest is None:  # it is from no registry, so there is no other
            return local
        return bases.pull(name, reference, functools.partial(self._progress, name))

    def _release_of(self, own: OwnTarget, image_id: str) -> Target:
        """Find the shipped target of an image's Debian release. Raises UsageError if none is."""
        wanted, bases = own.architecture, self._bases(own.architecture)
        text = self._system_file(bases, image_id, _OS_RELEASE)
        stated = dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", text, re.M))
        release = shipped_target(stated.get("VERSION_CODENAME", ""), wanted)
        architecture = architecture_in(self._system_file(bases, image_id, DPKG_STATUS))
        if release is None or stated.get("ID") != "debian":
            problem = f"it is {stated.get('PRETTY_NAME') or 'no known system'}"
        elif architecture is None:
            problem = "it has no dpkg, with which compilers are added"
        elif architecture != wanted.debian:
            problem = f"it is Debian for {architecture}, not {wanted.debian}"
        else:
            return release
        raise UsageError(
            f"Cannot build for the image {own.image}: {problem}.",
            f"Use a {wanted.docker_platform} image of Debian {', '.join(wanted.suites)}, "
            "such as python:3.12-slim.",
        )

    def _system_file(self, bases: BaseImages, image_id: str, path: str) -> str:
        """Read an image's os-release or dpkg status. One that it lacks is empty."""

        def make(root: Path) -> None:
            found = bases.read(image_id, _OS_RELEASE, DPKG_STATUS)
            for one in (_OS_RELEASE, DPKG_STATUS):
                (root / posixpath.basename(one)).write_bytes(found.get(one, b""))

        folder = self._cache.tree(f"system-{key_of(image_id)}", make)
        return decode((folder / posixpath.basename(path)).read_bytes())

    def _with_its_python(self, target: Target, image_id: str, python: str) -> Target:
        """Ask an image's Python for the fields of the target that describe it."""
        variables = self._bases(target.architecture).environment(image_id)
        path = variables.get("PATH", "/usr/local/bin:/usr/bin")
        remedy = "Use an image with CPython 3.9 or newer, or give its path under [target.NAME]."

        def describe(environment: dict[str, str]) -> ImagePython:
            system = target.replace(image_environment=environment)
            command = ["env", f"PATH={path}", python]
            probe = Script("probes.image_python", system, image_id, interpreter=command)
            found = self._scripts.run_trusted(probe).one(ImagePython)
            return found.replace(environment=environment)

        def make(root: Path) -> None:
            try:
                facts = describe({})
            except MachineError:  # a Python under /opt may find its own library by no other way
                if "LD_LIBRARY_PATH" not in variables:
                    raise
                facts = describe({"LD_LIBRARY_PATH": variables["LD_LIBRARY_PATH"]})
            (root / "facts").write_text(facts.model_dump_json())

        try:
            folder = self._cache.tree(
                f"image-python-{key_of(image_id, python, script_files()[_PROBE])}", make
            )
        except DockerError:
            raise
        except MachineError as error:
            detail = f"Cannot run {python} in {target.image}. {error.message}"
            raise UsageError(detail, remedy) from None
        facts = ImagePython.model_validate_json((folder / "facts").read_text())
        if facts.implementation != "cpython" or facts.version < OLDEST_PYTHON:
            found = f"{facts.implementation} {facts.version[0]}.{facts.version[1]}"
            raise UsageError(f"The Python of {target.image} is {found}.", remedy)
        described = target.replace(
            python=python if python.startswith("/") else facts.path,
            python_version=".".join(map(str, facts.version)),
            glibc=facts.glibc,
            image_environment=facts.environment,
        )
        is_usual = facts.soabi == described.extension_tag
        return described if is_usual else described.replace(soabi=facts.soabi)
