"""Compiles, archives and links as builds do, and reports on all that comes of it."""

from __future__ import annotations

import hashlib
import subprocess
from pathlib import Path

from images import wire
from images.shims import install as shims

SOURCES = {
    "part.c": "#include <time.h>\nstatic int calls;\nint part(void) { return time(0) + calls++; }",
    "main.cc": 'extern "C" int part();\nint main() { if (part()) throw 1; }',
}
# LTO names its sections at random, unless it is given a seed.
COMMANDS = """
gcc -O2 -dM -E part.c
gcc -O2 -fPIC -c part.c -o out.plain
gcc -O2 -fPIC -c part.c -o lto.o -flto -frandom-seed=1
gcc -shared out.plain -lm -o out.so
ar cr out.a lto.o out.plain
nm -s out.a
strip out.so
g++ -O2 main.cc -pthread out.a -o out.program
gcc -print-search-dirs
"""


def main(args: wire.ShimArgs) -> None:
    shims.reinstall(args, C_FLAGS="-fno-ident", CXX_FLAGS="-fno-ident", LTO_FLAGS="-fno-ident")
    for name, text in SOURCES.items():
        Path(name).write_text(text)
    printed = subprocess.check_output(["sh", "-ec", COMMANDS], text=True)
    made = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in Path().glob("out.*")}
    wire.send("Answers", answers=[sorted(printed.splitlines()), made])
