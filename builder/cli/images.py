"""`builder images`"""

import argparse
import dataclasses
import functools

from builder.cli import console
from builder.cli.progress import Progress
from builder.pipeline.context import open_context
from builder.pipeline.images import build_base_image, prune_images, targets_with_images
from builder.text import size


def main(arguments: argparse.Namespace) -> int:
    if arguments.names:
        vars(arguments)["set:targets"] = arguments.names
    settings, action = console.settings(arguments), arguments.action
    named = console.named_targets(arguments, settings)
    with Progress() as progress, open_context(settings, progress=progress.show) as context:
        if action in ("build", "update"):
            present = targets_with_images(context) if action == "update" else ()
            for name in named or present or settings.targets:
                show = functools.partial(progress.show, name)
                build_base_image(context, name, show, update=action == "update")
                progress.hide(name)
        elif action == "prune":
            removed = prune_images(context, named, base_too=arguments.all)
            console.tell(f"Removed {len(removed)} images, {size(sum(i.size for i in removed))}.")
        images = [image for image in context.images.list() if not named or image.target in named]
    if arguments.json:
        console.dump([{"target": i.target, "role": i.role} | dataclasses.asdict(i) for i in images])
    elif images:
        rows = [(image.target, image.role, size(image.size), image.tag) for image in images]
        console.table([("TARGET", "ROLE", "SIZE", "IMAGE"), *rows])
    else:
        console.say("No images yet. One is made on first use, or by `builder images build`.")
    return 0
