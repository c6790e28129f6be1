"""Keeps the base images of the targets: those that every build starts from."""

from collections.abc import Callable, Collection, Sequence

from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.sandbox.images import Image, tag_of


def build_base_image(
    context: BuildContext, name: str, progress: Callable[[str], None], *, update: bool = False
) -> None:
    """Make a target's build image. `update` first fetches Debian's lists, and any image, anew."""
    target = context.targets.get(name, update=update)
    if update:
        context.debian.update(target.suite)
    layers = context.targets.layers(target, target.build_packages)
    Inputs(context, target).image(layers, progress)


def targets_with_images(context: BuildContext) -> list[str]:
    present = {image.target for image in context.images.list()}
    return sorted(present.intersection(context.settings.target_names))


def prune_images(
    context: BuildContext, only: Collection[str] | None, *, base_too: bool
) -> Sequence[Image]:
    """Remove the images of these targets, or of all, apart from those the next build would use."""
    keep = {image.tag for image in context.images.list() if only and image.target not in only}
    if not base_too:
        for target in map(context.targets.get, targets_with_images(context)):
            runtime, compilers = context.targets.layers(target, target.build_packages)
            keep |= {tag_of(target, [runtime]), tag_of(target, [runtime, compilers])}
    return context.images.trim(0, keep)
