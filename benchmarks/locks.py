"""Compares what builder reads from real projects' lock files with each tool's own export."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

from builder.model.target import shipped_targets
from builder.pipeline.build_services import BuildServices
from builder.resolve import releases, requirements
from builder.resolve.lines import Selection
from tests.support.running import CACHE, Builder

TOOLS = {
    "uv": ("uv",),
    "poetry2": ("poetry>=2", "poetry-plugin-export"),
    "poetry1": ("poetry==1.8.5",),
}
# A release whose sdist has no lock file is locked here, by that tool.
CASES = (
    ("uv", "flask==3.1.2"),
    ("uv", "mcp==1.16.0"),
    ("uv", "pydantic-settings==2.11.0"),
    ("poetry2", "zeroconf==0.147.0"),
    ("poetry2", "rich==13.9.4"),
    ("poetry2", "pendulum==3.1.0"),
    ("poetry1", "tomlkit==0.13.2"),
)


def tool(name):
    folder = CACHE.with_name("builder-lock-tools") / name
    program = folder / "bin" / name.rstrip("12")
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *TOOLS[name]], check=True)
    return program


def unpack(services, spec, scratch):
    wanted = Requirement(spec)
    listed = services.index.project(wanted.name).release(releases.pinned(wanted.specifier))
    with tarfile.open(services.index.download(releases.best_sdist(listed))) as tar:
        tar.extractall(scratch, filter="data")
    return next(scratch.iterdir())


def export(name, folder, selection):
    flags = [*(f"--extra={one}" for one in selection.extras)]
    if name == "uv":
        flags += ["--frozen", "--no-emit-local", *(f"--group={one}" for one in selection.groups)]
    else:
        flags = [flag.replace("--extra=", "--extras=") for flag in flags]
        flags += [f"--with={one}" for one in selection.groups]
    command = [tool(name), "export", "--quiet", *flags, "-o", "exported.txt"]
    subprocess.run(command, cwd=folder, check=True)
    return requirements.read(folder / "exported.txt")


def pins(listed, target):
    return {
        (line.requirement.name, str(line.requirement.specifier), line.hashes)
        for line in listed.lines
        if line.applies_to(target)
    }


def compare(name, folder, lock):
    """Yields whether the two agree, by default and with everything, on two targets."""
    known = requirements.read(lock)
    everything = Selection(frozenset(known.known_extras), frozenset(known.known_groups))
    for title, selection in (("default", Selection()), ("everything", everything)):
        ours, theirs = requirements.read(lock, None, selection), export(name, folder, selection)
        for target in map(shipped_targets().get, ("bookworm", "trixie")):
            found = pins(ours, target)
            odd = sorted(pin[:2] for pin in found ^ pins(theirs, target))
            print(f"  {title}, {target.name}: {len(found)} pins,", odd or "the same", flush=True)
            yield not odd


def main():
    verdicts = []
    for name, spec in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            with BuildServices(Builder(Path(scratch, "home")).settings) as services:
                folder = unpack(services, spec, Path(scratch, "source"))
            lock = folder / f"{name.rstrip('12')}.lock"
            print(spec, name, "(its own lock)" if lock.exists() else "(locked here)")
            if not lock.exists():
                subprocess.run([tool(name), "lock", "--quiet"], cwd=folder, check=True)
            verdicts += compare(name, folder, lock)
    print(f"{sum(verdicts)} of {len(verdicts)} are the same")
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
