"""Samples the whole machine with perf, to show how much CPU time goes to QEMU, and for what."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections import Counter

AS_ROOT = ["sudo"] if os.geteuid() else []
SAMPLE = re.compile(r"^\s*(.+?) +(\d+) +[0-9a-f]+ \((.*)\)$", re.M)


class Profile:
    """Samples by program. All of a process counts as QEMU's, its time in the kernel too."""

    def __init__(self):
        self.emulated, self.native = Counter(), Counter()

    def add(self, perf_script):
        samples = [
            sample for sample in SAMPLE.findall(perf_script) if sample[1] != "0"
        ]  # 0 is idle
        in_qemu = {(program, pid) for program, pid, file in samples if "qemu-" in file}
        for program, pid, _ in samples:
            (self.emulated if (program, pid) in in_qemu else self.native)[program] += 1

    def __str__(self):
        total = self.emulated.total() + self.native.total() or 1

        def largest(counts):
            return ", ".join(f"{name} {n / total:.1%}" for name, n in counts.most_common(6))

        share = self.emulated.total() / total
        return f"  QEMU {share:.1%}: {largest(self.emulated)}\n  native: {largest(self.native)}"

    @contextlib.contextmanager
    def recording(self):
        with tempfile.TemporaryDirectory() as folder:
            data, quiet = f"{folder}/perf.data", {"stdout": subprocess.PIPE, "text": True}
            options = ["--all-cpus", "--event=cpu-clock", "--freq=49", "--no-buildid", "--quiet"]
            # It records until `cat` ends, and has started once that answers.
            command = [*AS_ROOT, "perf", "record", *options, "--output", data, "cat"]
            with subprocess.Popen(command, stdin=subprocess.PIPE, **quiet) as perf:
                print(file=perf.stdin, flush=True)
                assert perf.stdout.readline(), "perf does not run; `make setup` installs it"
                yield self
            command = [*AS_ROOT, "perf", "script", "--fields=comm,pid,ip,dso", "--input", data]
            self.add(subprocess.run(command, check=True, errors="replace", **quiet).stdout)
