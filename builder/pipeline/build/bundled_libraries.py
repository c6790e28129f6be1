"""Which versions of Debian's libraries a self-contained wheel carries, and which it should."""

import re
from collections.abc import Mapping

from debian.debian_support import version_compare

from builder.model import Layers, Record
from builder.sandbox import Targets
from builder.upstream import Debian

_LICENCE = re.compile(r"[^/]+\.dist-info/licenses/bundled/([^/]+)/copyright")


def current_layers(plain: Record, targets: Targets, debian: Debian) -> Layers:
    """Resolve an image with Debian's latest version of each library that a plain wheel links.

    Unless something has been updated since, that is the image in which the wheel was built.
    """
    target = plain.lock.target
    debian.refresh(target)
    in_image = targets.image_packages(target)
    wanted = [*plain.lock.recipe.apt, *(one for one in plain.apt_runtime if one not in in_image)]
    if in_image:  # apt updates a package of the image only if it is named
        archive = debian.archive(target)
        linked = archive.resolve(archive.versions(plain.apt_runtime))
        wanted += _newer({deb.name: deb.version for deb in linked}, in_image)
    return Layers.of(targets.layers(target, *filter(None, [target.build_packages, wanted])))


def replaced_libraries(record: Record, targets: Targets, debian: Debian) -> list[str]:
    """Name the packages in a self-contained wheel of which Debian now has a later version."""
    lock = record.lock
    bundled = [match[1] for path in record.files if (match := _LICENCE.fullmatch(path))]
    if not bundled:
        return []
    versions = {deb.name: deb.version for deb in lock.bundling_debs}
    if not versions.keys() >= set(bundled):
        versions = targets.image_packages(lock.target) | versions
    debian.refresh(lock.target)
    current = debian.archive(lock.target).versions(bundled)
    return _newer(current, versions)


def _newer(offered: Mapping[str, str], versions: Mapping[str, str]) -> list[str]:
    return [
        name
        for name, version in offered.items()
        if name in versions and version_compare(version, versions[name]) > 0
    ]
