"""Reports on all of a Python that can shape what Cython, meson, pip and auditwheel write."""

import contextlib
import importlib
import io
import platform
import sys
import zipfile
import zlib

from images import wire


def main(args: None) -> None:
    data = repr([number**3 % 1021 for number in range(4000)]).encode()
    compressed = {}  # Cython packs strings with each of these that it can import
    for name in ("bz2", "zlib"):
        with contextlib.suppress(ImportError):
            compressed[name] = zlib.crc32(importlib.import_module(name).compress(data, 9))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        member = zipfile.ZipInfo("a")
        member.compress_type = zipfile.ZIP_DEFLATED
        with archive.open(member, "w") as file:
            file.write(data)
    compressed["zip"] = zlib.crc32(buffer.getvalue())
    system = (sys.executable, sys.getfilesystemencoding(), platform.machine(), platform.release())
    answers = [compressed, zlib.ZLIB_RUNTIME_VERSION, system, sys.flags.hash_randomization]
    wire.send("Answers", answers=answers)
