import base64
import ssl
import threading

import pytest

from builder import files
from builder.config import Settings
from builder.errors import HashMismatch, UpstreamError
from builder.upstream.cache import Cache
from builder.upstream.http import Http
from builder.upstream.package_index import KnownProjects, PackageIndex
from tests.support import packages
from tests.support.running import free_port
from tests.support.upstream import Index, Server


@pytest.fixture
def connect(index, tmp_path):
    index.add(packages.sdist("demo"), requires_python=">=3.9")

    def make(stopping=None, **values):
        settings = Settings.model_validate({"upstream_url": index.url} | values)
        cache = Cache(tmp_path / "cache")
        http = Http(settings, cache, stopping or threading.Event())
        return PackageIndex(settings, http, cache, KnownProjects())

    return make


@pytest.mark.parametrize("html", [False, True])
def test_pages_are_revalidated_and_files_fetched_once(connect, index, html):
    index.html = html
    for _ in range(2):
        upstream = connect()
        (file,) = upstream.project("demo").files
        assert upstream.download(file).read_bytes() == index.files[file.filename]
    assert file.requires_python == ">=3.9"
    assert index.paths() == ["/simple/demo/", "/files/demo-1.0.tar.gz", "/simple/demo/"]
    assert index.requests[-1][1]["If-None-Match"]
    assert index.requests[0][1]["User-Agent"].startswith("builder/")


def test_faults_are_retried_and_retry_after_is_obeyed(connect, index):
    faults, pauses = [500, "cut", 429], []
    index.fault = lambda path: faults.pop() if faults else None
    upstream = connect(type("Clock", (threading.Event,), {"wait": lambda _, s: pauses.append(s)})())
    assert upstream.project("demo").files
    assert len(pauses) == 3
    assert pauses[0] == 1
    assert pauses[2] > pauses[1]


def test_a_wrong_hash_keeps_nothing_and_a_damaged_cache_heals(connect, index, tmp_path):
    upstream = connect()
    (file,) = upstream.project("demo").files
    index.fault = lambda path: "corrupt"
    with pytest.raises(HashMismatch):
        upstream.download(file)
    assert not [path for path in (tmp_path / "cache/files").rglob("*") if path.is_file()]
    index.fault = lambda path: None
    path = upstream.download(file)
    path.unlink()
    path.write_bytes(b"rot")
    assert upstream.download(file).read_bytes() == index.files[file.filename]


def test_a_login_goes_to_its_own_server_only(connect, index):
    with Index() as other:
        other.add(packages.sdist("demo"))
        index.change("demo", "1.0", url=other.root + "files/demo-1.0.tar.gz")
        upstream = connect(
            upstream_url=index.url.replace("//", "//me:p%40ss@"), upstream_attempts=1
        )
        upstream.download(upstream.project("demo").files[0])
    assert index.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert "Authorization" not in other.requests[0][1]


def test_a_proxy_is_used(connect, index):
    nowhere = f"http://127.0.0.1:{free_port()}/simple/"
    assert connect(upstream_url=nowhere, proxy=index.root).project("demo").files
    assert index.paths() == [nowhere + "demo/"]


def test_a_custom_ca(connect, certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certificate)
    with Index(context) as secure:
        secure.add(packages.sdist("demo"))
        with pytest.raises(UpstreamError) as caught:
            connect(upstream_url=secure.url).project("demo")
        assert "ca_bundle" in caught.value.remedy
        assert connect(upstream_url=secure.url, ca_bundle=certificate[0]).project("demo").files


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("down", "Cannot fetch"),
        ("hang", "timed out"),
        ("drip", "too slowly"),
        ("corrupt", "wrong hash"),
    ],
)
def test_a_bad_upstream_is_our_error_and_leaks_no_login(builder, index, fault, said):
    index.add(packages.sdist("demo", code=f"# {fault}"))
    index.fault = lambda path: fault
    url = f"http://127.0.0.1:{free_port()}/simple/" if fault == "down" else index.url
    builder.configure(
        upstream_url=url.replace("//", "//me:hunter2@"), upstream_timeout=1, upstream_attempts=2
    )
    result = builder.build("demo", status=3)["demo"]
    assert result["status"] == "error"
    assert said in result["detail"]
    assert "hunter2" not in str(result)
    assert not any(b"hunter2" in p.read_bytes() for p in builder.data.rglob("*") if p.is_file())


def test_a_private_page_may_not_leave_its_server_but_a_file_may(connect, index):
    with Index() as private, Server() as elsewhere:
        private.add(packages.sdist("ours"), url=elsewhere.root + "ours")
        elsewhere.answer = lambda handler: (
            302,
            {"Location": private.root + "files/ours-1.0.tar.gz"},
            b"",
        )
        upstream = connect(private={"index_url": private.url}, upstream_attempts=1)
        assert upstream.download(upstream.project("ours").files[0]).exists()

        private.redirect_unknown_to = index.url
        assert not upstream.project("demo").private
        private.answer = lambda handler: (302, {"Location": elsewhere.root + "sign-in"}, b"")
        with pytest.raises(UpstreamError, match="redirects to"):
            upstream.project("other")
    assert "/sign-in" not in elsewhere.paths()


def test_a_netrc_that_others_can_read_is_used(connect, index, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("NETRC", raising=False)
    files.write(tmp_path / ".netrc", "machine 127.0.0.1 login me password pw\n")
    connect().project("demo")
    assert index.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(b"me:pw").decode()


def test_a_file_that_is_labelled_as_encoded_is_kept_as_sent(connect, index):
    data = index.files["demo-1.0.tar.gz"]
    with Server() as other:
        other.answer = lambda handler: (200, {"Content-Encoding": "gzip"}, data)
        index.change("demo", "1.0", url=other.root + "demo-1.0.tar.gz")
        upstream = connect()
        assert upstream.download(upstream.project("demo").files[0]).read_bytes() == data
