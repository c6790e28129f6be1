"""Runs the script that its first argument names, as `steps.build`."""

import sys

if __name__ == "__main__":
    sys.path = ["/scripts", *(path for path in sys.path if path != "/scripts/images")]
    from images import wire

    wire.run(sys.argv[1])
