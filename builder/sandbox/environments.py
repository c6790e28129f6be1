"""Build environments: wheels unpacked by the host, byte-compiled by the target, then sealed."""

import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from builder import files
from builder.config import cores
from builder.errors import Refusal
from builder.model import Artifact, Target
from builder.sandbox.scripts import Scripts, kit_files
from builder.text import one_line, size

MAX_UNPACKED = 4 << 30
HOOKS = "_builder_hooks"


def site_packages(target: Target) -> str:
    return f"lib/python{target.python_short}/site-packages"


class Environments:
    def __init__(
        self, scripts: Scripts, target: Target, image: str, fetch: Callable[[Artifact], Path]
    ) -> None:
        self.scripts, self.target, self.image, self.fetch = scripts, target, image, fetch

    def pip(self) -> Path:
        return self._wheel(self.target.pip) / site_packages(self.target)

    def environment(self, wheels: Sequence[Artifact]) -> Path:
        """A virtual environment for /env, of hard links into each wheel's own tree."""
        target, hooks = self.target, kit_files()[f"{HOOKS}.py"]

        def make(root: Path) -> None:
            for wheel in wheels:
                tree = self._wheel(wheel)
                for path in tree.rglob("*"):
                    if path.is_file():
                        files.link(path, root / path.relative_to(tree))
            site = root / site_packages(target)
            files.write(site / f"{HOOKS}.py", hooks)
            files.write(site / f"00{HOOKS}.pth", f"import {HOOKS}\n")
            home = PurePosixPath(target.python).parent
            files.write(
                root / "pyvenv.cfg", f"home = {home}\ninclude-system-site-packages = false\n"
            )
            for name in ("python", "python3", f"python{target.python_short}"):
                path = files.make_dirs(root / "bin") / name
                files.remove(path)
                path.symlink_to(target.python)

        hashes = [wheel.sha256 for wheel in wheels]
        key = files.key_of(target.python, target.python_version, hashes, hooks)
        return self.scripts.cache.tree(f"env-{key}", make)

    def _wheel(self, wheel: Artifact) -> Path:
        def make(root: Path) -> None:
            with self.scripts.engine.owner.scratch() as scratch:
                (scratch / wheel.filename).symlink_to(self.fetch(wheel))
                self._install(wheel, scratch / wheel.filename, root)
                self._compile(root, scratch / "bytecode.zip")

        key = files.key_of(self.target.python_version, wheel.sha256)
        return self.scripts.cache.tree(f"wheel-{key}", make)

    def _install(self, wheel: Artifact, path: Path, root: Path) -> None:
        import warnings

        import installer
        from installer.destinations import SchemeDictionaryDestination
        from installer.sources import WheelFile

        site = str(root / site_packages(self.target))
        scheme = {
            "purelib": site,
            "platlib": site,
            "scripts": str(root / "bin"),
            "headers": str(root / "include" / wheel.name),
            "data": str(root),
        }
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                    raise ValueError(f"it unpacks to more than {size(MAX_UNPACKED)}")
                source = WheelFile(archive)
                names = archive.namelist()
                if f"{source.dist_info_dir}/entry_points.txt" in names:
                    entries = source.read_dist_info("entry_points.txt").splitlines()
                    names += [line.partition("=")[0].strip() for line in entries]
                for name in names:
                    if name.startswith("/") or "//" in name or ".." in name.split("/"):
                        raise ValueError(f"the path {name!r} leads outside it")
                destination = SchemeDictionaryDestination(scheme, "/env/bin/python", "posix")
                warnings.filterwarnings("ignore", "Skip installing", RuntimeWarning)
                installer.install(source, destination, {})
        except Exception as error:  # a hostile wheel can make its readers raise anything
            if isinstance(error, OSError) and error.errno in (5, 28):
                raise
            raise Refusal(
                "missing-build-dependency",
                f"The build requirement {wheel.filename} cannot be installed: "
                f"{one_line(str(error))}.",
                "Rule that version out with `constraints` in a recipe.",
                subject=wheel.name,
            ) from None

    def _compile(self, root: Path, output: Path) -> None:
        for path in root.rglob("*"):
            path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
        sources = [
            path.relative_to(root)
            for path in sorted((root / "lib").rglob("*.py"))
            if path.is_file() and not {"tests", "Tests"} & set(path.relative_to(root).parts)
        ]
        if not sources:
            return
        plan = {"sources": [str(path) for path in sources], "jobs": min(cores(), 8)}
        self.scripts.run_trusted("bytecode", self.target, self.image, plan, {"/tree": root}, output)
        tag = f"cpython-{self.target.python_short.replace('.', '')}"
        with zipfile.ZipFile(output) as archive:
            compiled = set(archive.namelist())
            for number, path in enumerate(sources):
                if str(number) in compiled:
                    destination = root / path.parent / "__pycache__" / f"{path.stem}.{tag}.pyc"
                    files.write(destination, archive.read(str(number)))
