import argparse
import dataclasses
import functools

from builder.cli import console
from builder.cli.progress import Progress
from builder.pipeline.inputs import Inputs
from builder.pipeline.workshop import Workshop
from builder.sandbox.images import Image, tag_of
from builder.text import size


def main(arguments: argparse.Namespace) -> int:
    if arguments.names:
        vars(arguments)["set:targets"] = arguments.names
    settings = console.settings(arguments)
    named = console.named_targets(arguments, settings)
    with Workshop(settings) as workshop, Progress() as progress:
        if arguments.action in ("build", "update"):
            present = {image.target for image in workshop.images.list()} & {*settings.target_names}
            updating = arguments.action == "update"
            for name in named or (updating and sorted(present)) or settings.targets:
                target = workshop.target(name)
                if updating:
                    workshop.archive(target).update()
                layers = workshop.layers(target, target.build_packages)
                show = functools.partial(progress.show, name)
                workshop.images.ensure(target, layers, Inputs(workshop, target).deb, show)
                progress.hide(name)
        elif arguments.action == "prune":
            images = workshop.images.list()
            keep = {image.tag for image in images if named and image.target not in named}
            keep |= set() if arguments.all else _current(workshop, images)
            removed = workshop.images.trim(0, keep, 0)
            console.tell(
                f"Removed {len(removed)} images, {size(sum(one.size for one in removed))}."
            )
        images = [image for image in workshop.images.list() if not named or image.target in named]
    if arguments.json:
        console.dump([{"target": i.target, "role": i.role} | dataclasses.asdict(i) for i in images])
    elif images:
        rows = [(image.target, image.role, size(image.size), image.tag) for image in images]
        console.table([("TARGET", "ROLE", "SIZE", "IMAGE"), *rows])
    else:
        console.say("No images yet. One is made on first use, or by `builder images build`.")
    return 0


def _current(workshop: Workshop, images: list[Image]) -> set[str]:
    """The base images that the next build would use."""
    tags = set()
    for name in {image.target for image in images} & {*workshop.settings.target_names}:
        target = workshop.target(name)
        layers = workshop.layers(target, target.build_packages)
        tags |= {tag_of(target, layers), tag_of(target, layers[:1])}
    return tags
