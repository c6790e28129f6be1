"""Debian's mirror, as it is after a point release or behind a cache."""

import gzip
import hashlib
import json
import os

import pytest

from builder.errors import MachineError, UpstreamError
from builder.model.artifacts import Deb
from builder.model.target import shipped_targets
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.pipeline.inputs import MissingInput
from builder.upstream import mirrors
from builder.upstream.apt import Archive
from builder.upstream.mirrors import default_mirror
from tests.support.running import free_port
from tests.support.targets import BULLSEYE, TRIXIE
from tests.support.upstream import NOTICE, Server

LISTED = gzip.compress(b"usr/include/ffi.h    libdevel/libffi-dev\n")
NEWER = gzip.compress(b"usr/include/ffi.h    libdevel/libffi9-dev\n")
DIGEST = hashlib.sha256(LISTED).hexdigest()
PLAIN, BY_HASH = "Contents-armhf.gz", f"by-hash/SHA256/{DIGEST}"


class Mirror(Server):
    def __init__(self, files):
        super().__init__()
        self.files = {f"/dists/trixie/main/{name}": data for name, data in files.items()}

    def answer(self, handler):
        return (200, {}, self.files[handler.path]) if handler.path in self.files else (404, {}, b"")


@pytest.fixture
def updates(monkeypatch):
    """The architectures whose lists were asked for anew."""
    asked, update = [], Archive.update

    def counting(self, *, only_if_missing=False):
        if only_if_missing:
            return update(self, only_if_missing=True)
        asked.append(self.arch)
        return False

    monkeypatch.setattr(Archive, "update", counting)
    return asked


@pytest.fixture
def find_header(builder, tmp_path, monkeypatch):
    monkeypatch.setattr(Archive, "release", f"SHA256:\n {DIGEST} 99 main/Contents-armhf.gz\n")

    def find(files):
        with Mirror(files) as mirror:
            builder.configure(cache_dir=str(tmp_path / "cache"), debian_mirror=mirror.root)
            with BuildServices(builder.settings) as services:
                return services.debian.contents(TRIXIE).find("header", "ffi.h")[0][0]

    return find


@pytest.mark.parametrize(
    ("files", "package", "refreshed"),
    [
        ({PLAIN: LISTED}, "libffi-dev", []),
        ({PLAIN: NEWER, BY_HASH: LISTED}, "libffi-dev", []),
        ({PLAIN: NEWER}, "libffi9-dev", ["armhf"]),
    ],
)
def test_a_contents_index_that_moved_on_is_a_hint(find_header, updates, files, package, refreshed):
    assert (find_header(files), updates) == (package, refreshed)


@pytest.mark.parametrize("data", [NOTICE, LISTED[:20]], ids=["notice", "cut off"])
def test_an_unreadable_contents_index_is_an_outage_and_is_not_kept(find_header, updates, data):
    with pytest.raises(UpstreamError, match="Contents index"):
        find_header({PLAIN: data})
    assert find_header({PLAIN: LISTED}) == "libffi-dev"


@pytest.mark.slow
def test_a_suite_that_its_mirror_has_dropped_comes_from_the_archive(builder, tmp_path):
    with Mirror({}) as mirror:
        builder.configure(cache_dir=str(tmp_path), debian_mirrors={"bullseye": mirror.root})
        with BuildServices(builder.settings) as services:
            assert services.debian.archive(TRIXIE).mirror == default_mirror()
            with pytest.raises(UpstreamError) as caught:
                services.debian.archive(BULLSEYE).update()
        assert "debian_archive" in caught.value.remedy
        builder.configure(debian_archive=default_mirror())
        with BuildServices(builder.settings) as services:
            archive = services.debian.archive(BULLSEYE)
            deb = archive.resolve(["base-files"])[-1]
            assert archive.download(deb).name == deb.sha256


def test_a_dropped_package_comes_from_the_snapshot_service_by_hash(builder, tmp_path):
    data, target = b"the package", shipped_targets()["trixie"]
    path = "pool/main/e/ed/ed_1.2-3_armhf.deb"
    deb = Deb(name="ed", version="1:1.2-3", path=path, sha256=hashlib.sha256(data).hexdigest())
    listing = {"result": [{"architecture": one, "hash": one * 8} for one in ("amd64", "armhf")]}
    with Mirror({}) as mirror:
        mirror.files["/mr/binary/ed/1%3A1.2-3/binfiles"] = json.dumps(listing).encode()
        builder.configure(cache_dir=str(tmp_path), debian_mirror=mirror.root)
        builder.configure(debian_snapshot=mirror.root)
        with BuildServices(builder.settings) as services:
            mirror.files[f"/file/{'armhf' * 8}"] = b"another package"
            with pytest.raises(MissingInput):
                Pipeline(services).inputs(target).deb(deb)
            mirror.files[f"/file/{'armhf' * 8}"] = data
            assert Pipeline(services).inputs(target).deb(deb).read_bytes() == data


@pytest.mark.slow
def test_saved_lists_follow_the_security_suite(builder, tmp_path):
    def libssl():
        with BuildServices(builder.settings) as services:
            layers = services.targets.layers(shipped_targets()["trixie"], ["libssl-dev"])
            return layers[-1][-1], services.debian.refresh(TRIXIE)

    builder.configure(cache_dir=str(tmp_path))
    deb, problem = libssl()
    assert deb.path.startswith("pool/updates/") and problem is None
    (saved,) = tmp_path.glob("debian/*/lists/*trixie-security_InRelease")
    current = saved.read_bytes()
    saved.write_bytes(b"as it was last week")
    os.utime(saved, (0, 0))
    assert (libssl(), saved.read_bytes()) == ((deb, None), current)
    builder.configure(proxy=f"http://127.0.0.1:{free_port()}")  # which is away
    assert libssl()[0] == deb and "Cannot look for updates" in libssl()[1]


def test_a_host_with_no_debian_mirror_takes_debians_own(monkeypatch, tmp_path, request):
    request.addfinalizer(mirrors._debians_own_mirror.cache_clear)
    monkeypatch.setattr(mirrors, "_machines_mirrors", dict)
    monkeypatch.setattr(mirrors, "APT_TEMPLATE", tmp_path / "Debian.info")
    mirrors._debians_own_mirror.cache_clear()
    with pytest.raises(MachineError, match="No Debian mirror"):
        default_mirror()
    mirrors.APT_TEMPLATE.write_text(
        "BaseURI: http://security.example.org/\nBaseURI: http://deb.example.org/debian/\n"
    )
    mirrors._debians_own_mirror.cache_clear()
    assert default_mirror() == "http://deb.example.org/debian/"
    assert mirrors.default_archive() == "http://archive.example.org/debian/"
