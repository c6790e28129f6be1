"""Reports what a user's own image is, so that it can become a target."""

import os
import platform
import subprocess

import wire

if __name__ == "__main__":
    with open("/etc/os-release") as file:
        release = dict(line.strip().split("=", 1) for line in file if "=" in line)
    arch = subprocess.run(["dpkg", "--print-architecture"], capture_output=True, text=True)
    wire.send(
        system=release.get("ID", "").strip('"'),
        suite=release.get("VERSION_CODENAME", "").strip('"'),
        arch=arch.stdout.strip(),
        python_version=".".join(platform.python_version_tuple()),
        glibc=(os.confstr("CS_GNU_LIBC_VERSION") or "").split()[-1],
    )
    wire.send_file("/var/lib/dpkg/status")
