import hashlib

import pytest

from builder.errors import HashMismatch, NotFound, UpstreamError
from builder.model.download import Download
from builder.pipeline.build_services import BuildServices
from tests.support.git import GitServer
from tests.support.upstream import Server

DIGEST = hashlib.sha256(b"data").hexdigest()


def serving(answer):
    server = Server()
    server.answer = lambda handler: answer
    return server


def host_of(server):
    return server.root.split("/")[2]


def fetch(builder, source, cache="cache", trusted=True, **settings):
    builder.configure(cache_dir=str(builder.home / cache), upstream_attempts=1, **settings)
    with BuildServices(builder.settings) as services:
        return services.sources.fetch(source, trusted=trusted)


@pytest.mark.parametrize(("from_sdist", "trusted"), [(True, True), (False, False)])
def test_a_strangers_address_is_fetched_only_from_listed_hosts_and_with_no_login(
    builder, monkeypatch, from_sdist, trusted
):
    (builder.home / "netrc").write_text("machine 127.0.0.1 login me password secret")
    monkeypatch.setenv("NETRC", str(builder.home / "netrc"))
    with serving((200, {}, b"data")) as far, serving((302, {"Location": far.root}, b"")) as near:
        source = Download(url=f"{near.root}x", sha256=DIGEST, from_sdist=from_sdist)
        for allowed in ([], [host_of(near)]):
            with pytest.raises(NotFound, match="source_hosts does not allow"):
                fetch(builder, source, trusted=trusted, source_hosts=allowed)
            assert (len(near.requests), far.requests) == (len(allowed), [])
        path = fetch(builder, source, trusted=trusted, source_hosts=[host_of(near), host_of(far)])
        assert path.read_bytes() == b"data"
        assert not any(headers["Authorization"] for _, headers in near.requests + far.requests)


def test_a_commit_gives_one_file_whatever_else_its_repository_holds(builder, tmp_path):
    with GitServer(tmp_path / "git") as server:
        server.commit("a", {"old": "gone"})
        server.git("a", "rm", "old")
        address, commit = server.commit("a", {"dir/x": "one"})
        source = Download(git=address, commit=commit)
        first = fetch(builder, source)
        server.commit("a", {"dir/x": "two"})
        server.git("a", "gc", "--aggressive")
        assert fetch(builder, source, "another cache").name == first.name
        with pytest.raises(NotFound, match="has no commit"):
            fetch(builder, source.replace(commit="1" * 40))
        with pytest.raises(HashMismatch):
            fetch(builder, source.replace(sha256=DIGEST))
    assert fetch(builder, source) == first
    assert b"\none\n" in first.read_bytes() and b"gone" not in first.read_bytes()


def test_git_follows_no_redirect_for_a_stranger(builder, tmp_path):
    with GitServer(tmp_path / "git") as far:
        address, commit = far.commit("a", {"x": "one"})
        moved = (302, {"Location": f"{address}/info/refs?service=git-upload-pack"}, b"")
        with serving(moved) as near:
            source = Download(git=f"{near.root}a", commit=commit, from_sdist=True)
            with pytest.raises(UpstreamError, match="302"):
                fetch(builder, source, source_hosts=[host_of(near)])
            assert far.requests == []
            assert fetch(builder, source.replace(from_sdist=False)).exists()
