"""Samples the whole machine with perf, to show how much CPU time goes to QEMU, and for what."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections import Counter, namedtuple

AS_ROOT = ["sudo"] if os.geteuid() else []
Sample = namedtuple("Sample", "program pid time file")
SAMPLE = re.compile(r"^\s*(.+?) +(\d+) +([\d.]+): +[0-9a-f]+ \((.*)\)$", re.M)


class Profile:
    def __init__(self, samples=()):
        self.samples = list(samples)

    def last(self, seconds):
        start = float(self.samples[-1].time) - seconds
        return Profile(one for one in self.samples if float(one.time) >= start)

    def by_program(self):
        """Count the emulated samples, and the native. A process's time in the kernel is its own."""
        in_qemu = {(one.program, one.pid) for one in self.samples if "qemu-" in one.file}
        emulated, native = Counter(), Counter()
        for one in self.samples:
            (emulated if (one.program, one.pid) in in_qemu else native)[one.program] += 1
        return emulated, native

    def __str__(self):
        (emulated, native), total = self.by_program(), len(self.samples)

        def largest(counts):
            return ", ".join(f"{name} {n / total:.1%}" for name, n in counts.most_common(6))

        share = emulated.total() / total
        return f"  QEMU {share:.1%}: {largest(emulated)}\n  native: {largest(native)}"

    @contextlib.contextmanager
    def recording(self):
        with tempfile.TemporaryDirectory() as folder:
            data, piped = f"{folder}/perf.data", {"stdout": subprocess.PIPE, "text": True}
            options = ["--all-cpus", "--event=cpu-clock", "--freq=49", "--no-buildid", "--quiet"]
            # It records until `cat` ends, and has started once that answers.
            command = [*AS_ROOT, "perf", "record", *options, "--output", data, "cat"]
            with subprocess.Popen(command, stdin=subprocess.PIPE, **piped) as perf:
                print(file=perf.stdin, flush=True)
                assert perf.stdout.readline(), "perf does not run; `make setup` installs it"
                yield self
            command = [*AS_ROOT, "perf", "script", "--fields=comm,pid,time,ip,dso", "--input", data]
            text = subprocess.run(command, check=True, errors="replace", **piped).stdout
        found = (Sample(*fields) for fields in SAMPLE.findall(text))
        self.samples += (one for one in found if one.pid != "0")  # that one is the idle task
