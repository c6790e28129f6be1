"""Compiles the native Python's standard library into the zip file that it looks for first."""

import os
import sys
import sysconfig
import warnings
import zipfile

from images import wire

# No native tool has a use for these, and they are large.
UNUSED = {"asyncio", "idlelib", "lib2to3", "pydoc_data", "test", "tkinter", "unittest", "_pyrepl"}


def main(args: None) -> None:
    warnings.simplefilter("ignore")
    sys.pycache_prefix = "/tmp/bytecode"
    library = sysconfig.get_path("stdlib")
    with zipfile.PyZipFile("/tmp/library.zip", "w") as archive:
        for name in sorted(set(os.listdir(library)) - UNUSED):
            path = f"{library}/{name}"
            if os.path.isfile(path if name.endswith(".py") else f"{path}/__init__.py"):
                archive.writepy(path)
    wire.send_file("/tmp/library.zip")
