"""Looks targets up by name, and works out the Debian packages of their images."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from builder.config import OwnTarget
from builder.errors import DockerError, MachineError, UsageError
from builder.keys import key_of
from builder.model.lock import Layer
from builder.model.target import ARCH, Target, shipped_targets
from builder.sandbox.images import Images
from builder.sandbox.scripts import Scripts
from builder.upstream.apt import ESSENTIAL
from builder.upstream.cache import Cache
from builder.upstream.debian import Debian


class Targets:
    """The shipped targets, and those that start from the user's own images."""

    def __init__(
        self,
        own: Mapping[str, OwnTarget],
        debian: Debian,
        images: Images,
        scripts: Scripts,
        cache: Cache,
    ) -> None:
        self._own, self._debian, self._cache = own, debian, cache
        self._images, self._scripts = images, scripts
        self._found = dict(shipped_targets())

    def get(self, name: str) -> Target:
        if name not in self._found:
            self._found[name] = self._from_own_image(name)
        return self._found[name]

    def layers(self, target: Target, *package_sets: Sequence[str]) -> tuple[Layer, ...]:
        """Resolve the target's runtime layer, then one layer for each set of packages."""
        archive = self._debian.archive(target.suite)
        if target.image_id:
            installed = (self._description(target) / "status").read_text()
            return archive.layers([(), *package_sets], installed)
        return archive.layers([(ESSENTIAL, *target.runtime_packages), *package_sets])

    def _from_own_image(self, name: str) -> Target:
        shipped, own = shipped_targets(), self._own.get(name)
        if own is None:
            raise MachineError(f"No target {name} is set up here.", f"Add [target.{name}].")
        image_id = self._images.id_of(own.image)
        if image_id is None:
            pull = f"docker pull --platform {ARCH.docker_platform} {own.image}"
            raise DockerError(
                f"Docker does not have the image {own.image}, which target {name} starts from.",
                f"Run `{pull}`; builder never pulls.",
            )
        ours = {"name": name, "image": own.image, "image_id": image_id, "python": own.python}
        draft = next(iter(shipped.values())).replace(**ours)
        try:
            facts = json.loads((self._description(draft) / "facts").read_text())
        except DockerError:
            raise
        except MachineError as error:
            raise UsageError(
                f"Cannot run {own.python} in {own.image}. {error.message}",
                f"Set target.{name}.python to the path of Python 3.9 or newer in that image.",
            ) from None
        base = shipped.get(facts["suite"])
        if base is None or (facts["system"], facts["arch"]) != ("debian", ARCH.debian):
            raise UsageError(
                f"The image {own.image} is {facts['system']} {facts['suite']} for {facts['arch']}.",
                f"Use a {ARCH.docker_platform} image of Debian {', '.join(shipped)}.",
            )
        build_packages = base.build_packages
        if not own.python.startswith("/usr/bin/"):  # not Debian's, so it has its own headers
            build_packages = tuple(one for one in build_packages if "python" not in one)
        return base.replace(
            **ours,
            python_version=facts["python_version"],
            glibc=facts["glibc"],
            runtime_packages=(),
            build_packages=build_packages,
        )

    def _description(self, target: Target) -> Path:
        """A folder with the `facts` about an image, and its dpkg `status` file."""

        def make(root: Path) -> None:
            image, status = target.image_id or "", root / "status"
            reply = self._scripts.run_trusted("describe", target, image, None, {}, status)
            (root / "facts").write_text(json.dumps(reply.messages[0]))

        return self._cache.tree(f"image-{key_of(target.image_id, target.python)}", make)
