"""A signed apt repository on loopback."""

import gzip
import hashlib
import subprocess
from email.utils import formatdate

from builder import files
from tests.support.upstream import Server


class AptRepository(Server):
    def __init__(self, folder, suite="trixie", arch="armhf"):
        super().__init__()
        self.folder, self.suite, self.arch = files.make_dirs(folder), suite, arch
        self.files, self._entries, self._contents = {}, [], []
        self._gpg("--passphrase=", "--quick-gen-key", "test", "ed25519")
        self.keyring = folder / "archive.gpg.key"
        self.keyring.write_bytes(self._gpg("--armor", "--export").replace(b"\n", b"\r\n"))

    def _gpg(self, *arguments, given=b""):
        command = ["gpg", "--batch", "--homedir", self.folder, *arguments]
        try:
            return subprocess.run(command, input=given, capture_output=True, check=True).stdout
        finally:
            subprocess.run(["gpgconf", "--homedir", self.folder, "--kill", "all"], check=False)

    def answer(self, handler):
        return (200, {}, self.files[handler.path]) if handler.path in self.files else (404, {}, b"")

    def setting(self, **keys):
        return [{"url": self.root, "keyring": str(self.keyring), **keys}]

    def add(self, name, contents, version="1.0", depends=()):
        """Publish a package of these files."""
        control = f"Package: {name}\nVersion: {version}\nArchitecture: {self.arch}\n"
        control += f"Depends: {', '.join(depends)}\n" if depends else ""
        control += "Maintainer: test\nDescription: test\n"
        root, deb = self.folder / name, self.folder / "made.deb"
        for path, data in {"DEBIAN/control": control, **contents}.items():
            files.write(root / path, data)
        subprocess.run(["dpkg-deb", "-Zgzip", "-b", root, deb], check=True, capture_output=True)
        place, data = f"debs/{name}_{version}_{self.arch}.deb", deb.read_bytes()
        self.files[f"/{place}"] = data
        self._entries.append(
            f"{control}Filename: {place}\nSize: {len(data)}\nSHA256: {_sum(data)}\n"
        )
        self._contents += (f"{path} libs/{name}\n" for path in contents)
        self._sign()

    def _sign(self):
        indexes = {
            f"main/binary-{self.arch}/Packages": "\n".join(self._entries).encode(),
            f"main/Contents-{self.arch}.gz": gzip.compress("".join(self._contents).encode()),
        }
        release = f"Codename: {self.suite}\nArchitectures: {self.arch}\nComponents: main\n"
        release += f"Date: {formatdate(usegmt=True)}\nSHA256:\n"
        release += "".join(f" {_sum(data)} {len(data)} {name}\n" for name, data in indexes.items())
        indexes["InRelease"] = self._gpg("--clearsign", given=release.encode())
        self.files |= {f"/dists/{self.suite}/{name}": data for name, data in indexes.items()}


def _sum(data):
    return hashlib.sha256(data).hexdigest()
