"""Turns `--image` and `--python` into targets, as if a config file had set those up."""

import re
from collections.abc import Sequence
from pathlib import Path

from builder.config import OwnTarget, Settings, validated
from builder.errors import UsageError
from builder.keys import key_of
from builder.model import shipped_targets
from builder.model.architecture import DEFAULT_ARCHITECTURE


def with_image_targets(
    settings: Settings,
    images: Sequence[str],
    pythons: Sequence[str],
    platforms: Sequence[str] = (),
    *,
    named: bool,
) -> Settings:
    """Add the flags' targets. `named` says that `--target` was given too."""
    own, chosen = dict(settings.target), []

    def add(image: str, python: str, platform: str) -> None:
        values = {"image": image, "python": python, "platform": platform}
        target = validated(OwnTarget, values, "--image", Path.cwd())
        name = target_name(target.image) + target.architecture.target_suffix
        known = own.setdefault(name, target)
        if (known.image, known.platform) != (target.image, target.platform):
            raise UsageError(f"The target {name} is another image than {image}.", "Rename it.")
        chosen.append(name)

    if platforms and not images:
        raise UsageError("--platform goes with --image.", "Or give --target, as trixie-arm64.")
    for python in map(_python_version, pythons):
        for name in settings.targets:
            release = shipped_targets().get(name)
            if release is None:
                raise UsageError(
                    f"--python does not go with {name}, whose image has its own Python.",
                    f"Give --target one of {', '.join(shipped_targets())}.",
                )
            if release.python_short == python:
                chosen.append(name)
            else:
                image = settings.python_image.format(python=python, suite=release.suite)
                add(image, f"python{python}", release.architecture.docker_platform)
    if not pythons and (named or not images):
        chosen += settings.targets
    for image in images:
        for platform in ",".join(platforms or [DEFAULT_ARCHITECTURE.docker_platform]).split(","):
            add(image, "python3", platform)
    return settings.replace(target=own).with_targets(chosen)


def target_name(image: str) -> str:
    """Name the target of an image: `python:3.12-slim` is `python-3.12-slim`."""
    path, _, digest = image.partition("@")
    place, _, last = path.rpartition("/")
    name = (last if ":" in last or digest else f"{last}:latest").replace(":", "-")
    plain = name.lower().lstrip("_")[:39]
    # Where that leaves something out, a hash keeps different images apart.
    return plain if plain == name and not (place or digest) else f"{plain}-{key_of(image)[:8]}"


def _python_version(text: str) -> str:
    match = re.fullmatch(r"3\.([1-9]\d?)t?", text.strip())
    if not match or int(match[1]) < 9:
        raise UsageError(
            f"--python {text[:40]} is not a version from 3.9 on, written as X.Y.",
            "Write it like 3.12 or 3.14t. For one patch release, name its image with --image.",
        )
    return match[0]
