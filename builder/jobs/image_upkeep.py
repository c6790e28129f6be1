"""Keeps the base images of the targets: those that every build starts from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from builder.pipeline.assembly import Pipeline, Progress
from builder.sandbox import Images, Targets
from builder.sandbox.images import Image, tag_of
from builder.upstream import Debian


@dataclass(frozen=True)
class ImageUpkeep:
    images: Images
    targets: Targets
    debian: Debian
    pipeline: Pipeline
    names: Collection[str]  # of every target

    def build(self, name: str, progress: Progress, *, update: bool = False) -> None:
        """Make a target's build image. `update` fetches Debian's lists, and any image, anew."""
        target = self.targets.get(name, update=update)
        if update:
            self.debian.update(target)
        layers = self.targets.layers(target, target.build_packages)
        self.images.ensure(target, layers, self.pipeline.inputs(target).deb, progress)

    def targets_with_images(self) -> list[str]:
        return sorted({image.target for image in self.images.list()}.intersection(self.names))

    def prune(self, only: Collection[str] | None, *, base_too: bool) -> Sequence[Image]:
        """Remove the images of these targets, or of all, but those the next build would use."""
        keep = {image.tag for image in self.images.list() if only and image.target not in only}
        for target in map(self.targets.get, () if base_too else self.targets_with_images()):
            runtime, compilers = self.targets.layers(target, target.build_packages)
            keep |= {tag_of(target, [runtime]), tag_of(target, [runtime, compilers])}
        return self.images.trim(0, keep)
