"""`builder gc`"""

import argparse

from builder.cli import console
from builder.jobs.gc import collect_garbage
from builder.jobs.services import open_services
from builder.text import size


def main(arguments: argparse.Namespace) -> int:
    with open_services(console.settings(arguments)) as services:
        freed = collect_garbage(services)
    console.say(
        f"Freed {size(freed.cache)} of cache, {size(freed.images)} of images "
        f"and {size(freed.logs)} of logs."
    )
    return 0
