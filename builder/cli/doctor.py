"""`builder doctor`"""

import argparse
import sys

from builder.cli import console
from builder.errors import BuilderError, MachineError
from builder.jobs.doctor import CHECKS


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    if sys.platform != "linux":
        raise MachineError("builder runs only on Linux.", "Use a Linux machine or virtual machine.")
    status = 0
    for name, check in CHECKS.items():
        try:
            console.say(f"ok    {name:9} {check(settings)}")
        except BuilderError as error:
            console.say(f"FAIL  {name:9} {error.message}\n{'':16}{error.remedy}")
            status = 3
    return status
