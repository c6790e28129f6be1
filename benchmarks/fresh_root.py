"""A fresh Debian system in namespaces of its own, as a stand-in for a new machine. Needs root.

It has its own users, processes, network and table of emulators, so an engine or a QEMU that is
set up there leaves the machine's own alone.
"""

import os
import shutil
import subprocess
from pathlib import Path

from builder.upstream.mirrors import default_mirror
from tests.support.running import PROJECT, eventually

USER = "pi"
# What a machine behind a proxy or a private authority needs in order to reach anything.
PASSED_ON = ("http_proxy", "https_proxy", "SSL_CERT_FILE", "PIP_CERT", "PIP_INDEX_URL")
AUTHORITIES = "usr/local/share/ca-certificates"
INIT = """
    mount --bind "$0" "$0"; cd "$0"
    mount -t proc proc proc; mount -t sysfs sysfs sys; mount -t tmpfs -o mode=755 tmpfs run
    mount --rbind /sys/fs/cgroup sys/fs/cgroup; mount --rbind /dev dev
    pivot_root . mnt; umount --lazy /mnt; mount --make-rshared /
    touch /started
    while sleep 1; do :; done
"""


class FreshRoot:
    """A minimal system with sudo, a user who may use it, and this project's files in /builder."""

    def __init__(self, suite, path):
        self.path = path
        command = ["mmdebstrap", "--quiet", "--variant=apt", "--include=mount,passwd,sudo"]
        # A caching mirror's copy of testing soon passes its date. Its signature is still checked.
        command.append('--aptopt=Acquire::Check-Valid-Until "false"')
        subprocess.run([*command, suite, path, default_mirror()], check=True)
        shutil.copytree(Path("/", AUTHORITIES), path / AUTHORITIES, dirs_exist_ok=True)
        (path / "etc/resolv.conf").write_text("nameserver 10.0.2.3\n")  # slirp4netns's
        (path / "etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
        (path / "etc/sudoers.d" / USER).write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")
        subprocess.run(["git", "clone", "--quiet", PROJECT, path / "builder"], check=True)
        self._start()
        self.run(f"useradd --create-home {USER}")

    def _start(self):
        inner = "unshare --mount --pid --net --ipc --uts --fork --kill-child sh -ec"
        waiting = f'echo; read mapped; exec {inner} "$0" "$1"'
        self._keeper = subprocess.Popen(
            ["unshare", "--user", "sh", "-c", waiting, INIT, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        process = Path(f"/proc/{self._keeper.pid}")
        self._keeper.stdout.readline()
        for name in ("uid_map", "gid_map"):
            # Not every id, or runc would take this for the machine's own namespace.
            (process / name).write_text("0 0 1000000")
        self._keeper.stdin.close()
        eventually((self.path / "started").exists, 30)
        self._init = (process / f"task/{self._keeper.pid}/children").read_text().strip()
        self._network = subprocess.Popen(
            ["slirp4netns", "--configure", "--disable-host-loopback", self._init, "tap0"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        eventually(lambda: "tap0" in Path(f"/proc/{self._init}/net/route").read_text(), 30)

    def run(self, script, user="root", status=0, **variables):
        """Run a script as after a new login, and return what it prints on stdout."""
        environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        environment |= {"PATH": "/usr/local/bin:/usr/bin:/usr/sbin", "LANG": "C.UTF-8", **variables}
        command = ["nsenter", "--all", f"--target={self._init}", "runuser", f"--user={user}", "--"]
        done = subprocess.run(
            [*command, "bash", "-ec", f"cd; {script}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, f"{script}\n{done.stdout[-6000:]}{done.stderr[-3000:]}"
        return done.stdout

    def close(self):
        for process in (self._network, self._keeper):
            process.kill()
            process.wait()
