"""`builder images`"""

import argparse
import dataclasses
import functools

from builder.cli import console
from builder.cli.progress import Progress
from builder.jobs.image_upkeep import ImageUpkeep
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.text import size


def main(arguments: argparse.Namespace) -> int:
    if arguments.names:
        vars(arguments)["set:targets"] = arguments.names
    settings, action = console.settings(arguments), arguments.action
    named = console.named_targets(arguments, settings)
    with Progress() as progress, BuildServices(settings, progress=progress.show) as s:
        upkeep = ImageUpkeep(s.images, s.targets, s.debian, Pipeline(s), settings.target_names)
        if action in ("build", "update"):
            present = upkeep.targets_with_images() if action == "update" else ()
            for name in named or present or settings.targets:
                show = functools.partial(progress.show, name)
                upkeep.build(name, show, update=action == "update")
                progress.hide(name)
        elif action == "prune":
            removed = upkeep.prune(named, base_too=arguments.all)
            console.tell(f"Removed {len(removed)} images, {size(sum(i.size for i in removed))}.")
        images = [image for image in s.images.list() if not named or image.target in named]
    if arguments.json:
        console.dump([{"target": i.target, "role": i.role} | dataclasses.asdict(i) for i in images])
    elif images:
        rows = [(image.target, image.role, size(image.size), image.tag) for image in images]
        console.table([("TARGET", "ROLE", "SIZE", "IMAGE"), *rows])
    else:
        console.say("No images yet. One is made on first use, or by `builder images build`.")
    return 0
