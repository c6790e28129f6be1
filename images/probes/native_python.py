"""Reports what a build can see of the Python that runs it, and whether that one is native."""

import _imp
import importlib.machinery
import os
import platform
import struct
import sys
import sysconfig
import zlib

from images import wire


def main(args: None) -> None:
    modules = [importlib.import_module(name) for name in ("bz2", "ctypes", "lzma", "ssl")]
    facts = (
        (sys.version, sys.implementation, sys.executable, sys.prefix, sys.base_prefix, sys.path),
        (sys.maxsize, struct.calcsize("P"), hash("text"), sys.getfilesystemencoding()),
        (platform.uname(), platform.platform(), sysconfig.get_platform()),
        (sysconfig.get_config_vars(), sysconfig.get_paths(), sorted(os.environ.items())),
        (importlib.machinery.EXTENSION_SUFFIXES, _imp.extension_suffixes(), modules),
        zlib.compress(sys.version.encode() * 99),
    )
    wire.send("PythonFacts", is_native="_builder_native" in sys.modules, facts=repr(facts))
