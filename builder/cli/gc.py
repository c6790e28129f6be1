import argparse

from builder.cli import console
from builder.schedule.coordinator import Coordinator
from builder.schedule.upkeep import collect_garbage
from builder.text import size


def main(arguments: argparse.Namespace) -> int:
    with Coordinator.open(console.settings(arguments)) as coordinator:
        freed = collect_garbage(coordinator)
    console.say(
        f"Freed {size(freed.cache)} of cache, {size(freed.images)} of images "
        f"and {size(freed.logs)} of logs."
    )
    return 0
