"""Debian's docker-registry on loopback, holding images that are laid out as the official ones."""

import gzip
import hashlib
import io
import json
import subprocess
import tarfile

import docker
import httpx

from tests.support.running import eventually, free_port, listening

KIND = "application/vnd.docker."
ARM = {"os": "linux", "architecture": "arm", "variant": "v7"}
AMD64 = {"os": "linux", "architecture": "amd64"}
PATH = "PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"


def root_of(files):
    """A root file system of a few text files, as a tar file's bytes."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return stream.getvalue()


def exported(image, script, mounts=None):
    """The root file system of an image, after a shell script has changed it."""
    volumes = {str(path): {"bind": inside, "mode": "ro"} for inside, path in (mounts or {}).items()}
    containers = docker.from_env(timeout=1800).containers
    container = containers.create(
        image, ["sh", "-ec", script], network_mode="none", volumes=volumes
    )
    try:
        container.start()
        assert container.wait()["StatusCode"] == 0, container.logs().decode()
        return b"".join(container.export())
    finally:
        container.remove(force=True)


class Registry:
    def __init__(self, folder, port=None):
        port, settings = port or free_port(), folder / "registry.yml"
        self.host = f"127.0.0.1:{port}"
        storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
        values = {"version": 0.1, "storage": storage, "http": {"addr": self.host}}
        settings.write_text(json.dumps(values))
        self._process = subprocess.Popen(
            ["docker-registry", "serve", settings],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._http = httpx.Client(base_url=f"http://{self.host}/v2/", timeout=600, trust_env=False)
        eventually(lambda: listening(port))

    def close(self):
        self._process.kill()
        self._process.wait()

    def push(self, reference, root, variables=()):
        """Publish a root file system for ARM, beside one for amd64. Returns the list's digest."""
        name, tag = reference.split(":")
        other = root_of({"for-amd64": self.host})
        listed = [self._image(name, other, AMD64), self._image(name, root, ARM, variables)]
        kind = "distribution.manifest.list.v2+json"
        return self._manifest(name, tag, kind, manifests=listed)["digest"]

    def _image(self, name, root, platform, variables=()):
        layers = {"type": "layers", "diff_ids": [_digest(root)]}
        settings = json.dumps(
            platform | {"config": {"Env": [PATH, *variables]}, "rootfs": layers}
        ).encode()
        manifest = self._manifest(
            name,
            platform["architecture"],
            "distribution.manifest.v2+json",
            config=self._blob(name, settings, "container.image.v1+json"),
            layers=[self._blob(name, gzip.compress(root, 1), "image.rootfs.diff.tar.gzip")],
        )
        return manifest | {"platform": platform}

    def _blob(self, name, data, kind):
        place = httpx.URL(self._http.post(f"{name}/blobs/uploads/").headers["Location"])
        url = place.copy_add_param("digest", _digest(data))
        self._http.put(url, content=data).raise_for_status()
        return _descriptor(data, kind)

    def _manifest(self, name, tag, kind, **parts):
        data = json.dumps({"schemaVersion": 2, "mediaType": KIND + kind, **parts}).encode()
        headers = {"Content-Type": KIND + kind}
        self._http.put(f"{name}/manifests/{tag}", content=data, headers=headers).raise_for_status()
        return _descriptor(data, kind)


def _digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def _descriptor(data, kind):
    return {"mediaType": KIND + kind, "size": len(data), "digest": _digest(data)}
