"""Compiles the standard library of an image's own Python, in place. Runs as root."""

import compileall
import os
import re

UNUSED = re.compile(r"/(site-packages|tests?|idlelib|lib2to3|pydoc_data|tkinter|turtledemo)/")

library, workers = os.path.dirname(os.__file__), len(os.sched_getaffinity(0))
paths = [f"{folder}/{name}" for folder, _, names in os.walk(library) for name in names]
# Plain forks, since compileall's own pool also has threads, with which a fork can hang QEMU.
for worker in range(workers):
    if os.fork() == 0:
        for path in paths[worker::workers]:
            compileall.compile_file(path, rx=UNUSED, quiet=2)
        os._exit(0)
for _ in range(workers):
    os.wait()
