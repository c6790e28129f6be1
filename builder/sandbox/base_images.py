"""The images that users' own targets start from: finds, pulls and reads them."""

import contextlib
import fnmatch
import io
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from builder.errors import DockerError
from builder.keys import key_of
from builder.model import Architecture, Target
from builder.sandbox.engine import Engine, create_container
from builder.text import decode, one_line

DPKG_STATUS = "/var/lib/dpkg/status"
MAX_FILE = 16 << 20
_MAX_NAME = 48  # of a target, so that our tag stays within Docker's 128 characters


@dataclass(frozen=True)
class BaseImage:
    id: str
    digest: str | None  # as `repository@sha256:...`; None if it is from no registry
    is_labelled: bool  # as this architecture; `docker import` labels any image as the host's


def repository_of(architecture: Architecture) -> str:
    return f"builder-{architecture.machine}"


def tags_of(row: Mapping[str, Any]) -> list[str]:
    """List the tags in a row of the engine's image list, as Docker would write them."""
    return [_short(tag) for tag in row.get("RepoTags") or ()]


def architecture_in(dpkg_status: str) -> str | None:
    """Name the Debian architecture of a system, if it has dpkg."""
    match = re.search(r"^Package: dpkg\n(?:.+\n)*?Architecture: (\S+)", dpkg_status, re.M)
    return match[1] if match else None


class BaseImages:
    """Those of one architecture. A pulled one gets a tag of ours, which ends with its digest.

    The user's own tag is left as it was, since their `docker run` would otherwise get an ARM image.
    """

    def __init__(self, engine: Engine, architecture: Architecture) -> None:
        self._engine, self._architecture = engine, architecture
        self._platform, self._ours = architecture.docker_platform, repository_of(architecture)
        self._known_to_fit: set[str] = set()

    def fits(self, image_id: str) -> bool:
        """Whether Docker has this image as Debian for the target's processor, whatever its label.

        A "no" is not remembered, since a pull can add the ARM variant under the same id.
        """
        if not self.local(image_id):
            return False
        if image_id not in self._known_to_fit:
            status = self.read(image_id, DPKG_STATUS).get(DPKG_STATUS, b"")
            if architecture_in(decode(status)) == self._architecture.debian:
                self._known_to_fit.add(image_id)
        return image_id in self._known_to_fit

    def local(self, reference: str) -> BaseImage | None:
        """Find the image that Docker has under this name."""
        from docker.errors import NotFound

        with self._engine.api() as api:
            try:
                facts = api.inspect_image(reference)
            except NotFound:
                return None
        start = f"{_repository(reference)}@"
        digests = map(_short, facts.get("RepoDigests") or ())
        digest = min((one for one in digests if one.startswith(start)), default=None)
        return BaseImage(facts["Id"], digest, facts["Architecture"] == self._platform.split("/")[1])

    def pulled(self, name: str, reference: str) -> BaseImage | None:
        """Find the image that was last pulled for a target."""
        for tag, image_id in self._tags(f"{_tag_start(name, reference)}*").items():
            return BaseImage(image_id, f"{_repository(reference)}@sha256:{tag[-64:]}", True)
        return None

    def pull(self, name: str, reference: str, progress: Callable[[str], None]) -> BaseImage:
        """Pull an image for a target, in place of the one that was pulled before."""
        return self._pull(reference, _tag_start(name, reference), progress)

    def _pull(self, reference: str, start: str, progress: Callable[[str], None]) -> BaseImage:
        """Pull an image, and make it the only one whose tag of ours has this `start`."""
        from docker.errors import APIError
        from docker.utils import parse_repository_tag

        theirs = self.local(reference)
        title = f"{reference} for {self._platform}"
        progress(f"pulling {title}")
        with self._engine.api() as api:
            try:
                events = api.pull(reference, platform=self._platform, stream=True, decode=True)
                digest = _follow(events, title, progress)
            except APIError as error:
                raise _cannot_pull(title, error.explanation) from None
            pulled = self.local(reference)
            if pulled is None or not (digest or pulled.digest):
                raise _cannot_pull(title, "the engine named no digest")
            image_id, digest = pulled.id, digest or str(pulled.digest)[-64:]
            api.tag(image_id, self._ours, start + digest)
            if theirs is None:
                api.remove_image(reference)
            elif "@" not in reference:
                api.tag(theirs.id, *parse_repository_tag(reference))
            for tag in self._tags(f"{start}*").keys() - {f"{self._ours}:{start}{digest}"}:
                with contextlib.suppress(APIError):  # a container still uses it
                    api.remove_image(tag)
        return BaseImage(image_id, f"{_repository(reference)}@sha256:{digest}", True)

    def locked(self, target: Target, progress: Callable[[str], None]) -> str:
        """Return the id of the image that a lock names, pulling it by its digest if need be."""
        image_id, digest = target.image_id or "", target.image_digest
        if self.fits(image_id):
            return image_id
        if digest is None:
            raise DockerError(
                f"Docker does not have the image {target.image} ({image_id[:19]}).",
                "It is from no registry, so load it with `docker load`.",
            )
        # Docker's two image stores give one image different ids.
        if known := min(self._tags(f"*{digest[-64:]}").values(), default=None):
            return known
        # Under another role, since a stranger's record must not choose a target's image.
        start = _tag_start(target.name, digest, "locked")
        try:
            return self._pull(digest, start, progress).id
        except DockerError:
            # If Docker has this digest for another platform, it gets the image and then refuses.
            if not self.fits(image_id):
                raise
        with self._engine.api() as api:
            api.tag(image_id, self._ours, start + digest[-64:])
        return image_id

    def read(self, image_id: str, *paths: str) -> dict[str, bytes]:
        """Read those of some files that an image has. Nothing runs, so any image will do."""
        from docker.errors import NotFound

        found = {}
        with self._unstarted(image_id) as container, self._engine.api() as api:
            for path in paths:
                with contextlib.suppress(NotFound):
                    chunks, facts = api.get_archive(container, path)
                    if facts["linkTarget"]:
                        chunks, facts = api.get_archive(container, facts["linkTarget"])
                    if facts["size"] <= MAX_FILE:
                        found[path] = _only_member(b"".join(chunks))
        return found

    @contextlib.contextmanager
    def _unstarted(self, image_id: str) -> Iterator[str]:
        """Make a container that only serves to look into an image."""
        with self._engine.api() as api:
            config = {"Image": image_id, "Entrypoint": ["/unused"]}
            container = create_container(api, self._architecture, config)
            try:
                yield container
            finally:
                api.remove_container(container, v=True)

    def environment(self, image_id: str) -> dict[str, str]:
        """Read the variables that an image sets."""
        with self._unstarted(image_id) as container, self._engine.api() as api:
            variables = api.inspect_container(container)["Config"].get("Env") or ()
        return dict(one.partition("=")[::2] for one in variables)

    def _tags(self, pattern: str) -> dict[str, str]:
        """Map our tags that match a glob to the ids of their images."""
        with self._engine.api() as api:
            found = {tag: row["Id"] for row in api.images(self._ours) for tag in tags_of(row)}
        return {tag: found[tag] for tag in fnmatch.filter(found, f"{self._ours}:{pattern}")}


def _repository(reference: str) -> str:
    """Drop a reference's tag and digest."""
    return _short(re.sub(r"(:[^/@]+)?(@.*)?$", "", reference, count=1))


def _short(name: str) -> str:
    """Drop the default registry and namespace, which Docker leaves out and Podman writes."""
    return re.sub(r"^(docker\.io/)?(library/)?", "", name)


def _tag_start(name: str, reference: str, role: str = "base") -> str:
    return f"{name[:_MAX_NAME]}-{role}-{key_of(reference)[:8]}"


def _only_member(archive: bytes) -> bytes:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        file = tar.extractfile(tar.getmembers()[0])
        return file.read() if file else b""


def _follow(
    events: Iterable[Mapping[str, Any]], reference: str, progress: Callable[[str], None]
) -> str:
    """Show how a pull goes, and return the hex digits of its digest. Podman reports none."""
    layers, done, digest = set[str](), set[str](), ""
    for event in events:
        status = event.get("status", "")
        if "error" in event:
            raise _cannot_pull(reference, event["error"])
        if status in ("Pulling fs layer", "Waiting"):
            layers.add(event["id"])
        elif status in ("Download complete", "Pull complete") and event["id"] not in done:
            done.add(event["id"])
            progress(f"pulling {reference}: {len(done)} of {len(layers | done)} layers")
        elif status.startswith("Digest: "):
            digest = status[-64:]
    return digest


def _cannot_pull(reference: str, reason: object) -> DockerError:
    return DockerError(
        f"Cannot pull {reference}: {one_line(str(reason))}",
        "Check the name, that it is published for that platform, and `docker login`.",
    )


BasesOf = Callable[[Architecture], BaseImages]
