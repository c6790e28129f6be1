"""What to run on this host when its engine or its emulator is not ready."""

import os
import shutil
from pathlib import Path

from builder.sandbox.host import BINFMT

SOCKET = Path("/var/run/docker.sock")
SYSTEMD = Path("/run/systemd/system")
ENGINE_REFUSED = "Run `builder doctor`, and read the engine's own log (`journalctl -u docker`)."
_JOIN_GROUP = "`sudo usermod -aG docker $USER` and log in again; that gives you the power of root"


def for_engine() -> str:
    """Say how to get an engine that this user can reach."""
    if address := os.environ.get("DOCKER_HOST"):
        return f"Start Docker or Podman at {address}, which DOCKER_HOST names, or unset that."
    if SOCKET.exists() and not os.access(SOCKET, os.W_OK):
        return f"Run {_JOIN_GROUP}."
    if _installed("dockerd"):
        command = "systemctl enable --now docker" if SYSTEMD.exists() else "service docker start"
        return f"Start Docker with `sudo {command}`."
    if _installed("podman"):
        return (
            "To use Podman, run `systemctl --user enable --now podman.socket` and "
            "`export DOCKER_HOST=unix://$XDG_RUNTIME_DIR/podman/podman.sock`."
        )
    return f"Run `sudo apt-get install docker.io`, then {_JOIN_GROUP}."


def for_emulator(processor: str) -> str:
    """Say how to get a QEMU that containers can use. `processor` is as QEMU names it."""
    # Containers need a static QEMU, which the plain package is from 9.1.
    install = "sudo apt-get satisfy 'qemu-user-binfmt (>= 1:9.1) | qemu-user-static'"
    register = "sudo systemctl restart systemd-binfmt"
    if not SYSTEMD.exists():
        register = f"sudo tee {BINFMT}/register < /usr/lib/binfmt.d/qemu-{processor}.conf"
        if not (BINFMT / "register").exists():
            register = f"sudo mount -t binfmt_misc none {BINFMT} && {register}"
    return f"Run `{install}`, then `{register}`."


def _installed(program: str) -> bool:
    return bool(shutil.which(program, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/snap/bin"))
