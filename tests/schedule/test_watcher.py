import httpx
import pytest

from builder.config import Private, Watch
from builder.jobs.services import open_services
from builder.schedule.wiring import Unattended
from tests.support.packages import sdist, wheel
from tests.support.published import fail, listed, publish
from tests.support.upstream import Index

OLD = "2020-01-01T00:00:00Z"


@pytest.fixture
def poll(services):
    """Poll as a fresh process would; returns what was queued, and empties the queue."""

    def run(*projects, private=None, settings=None, **watch):
        changes = {"watch": Watch(projects=projects, **watch), "private": private or Private()}
        with open_services(services.settings.replace(**changes, **settings or {})) as fresh:
            Unattended(fresh, None).watcher.poll()
        rows = services.store.db.all("SELECT name, version FROM queue ORDER BY name, version")
        services.store.db.run("DELETE FROM queue")
        return [f"{name} {version}" for name, version in rows]

    return run


def test_a_named_project_starts_with_its_latest_release(index, poll, services):
    for version in ("1.0", "2.0", "3.0", "4.0rc1"):
        index.add(sdist("a", version), OLD)
    assert poll("A") == ["a 3.0"]
    assert poll("a<3") == ["a 2.0"]
    assert poll("a", backfill=1) == ["a 2.0", "a 3.0"]
    assert poll("a", exclude=("a==3.0",)) == ["a 2.0"]
    publish(services, wheel("a", "3.0"), source=sdist("a", "3.0"))
    assert poll("a") == []
    for version in ("1.1", "3.1", "3.2"):
        index.add(sdist("a", version))
    assert poll("a") == ["a 1.1", "a 3.1", "a 3.2"]
    assert "/simple/" not in index.paths()


def test_everything_starts_from_now_and_waits_out_a_stale_page(index, poll):
    index.add(sdist("a", "1.0"), OLD)
    index.add(sdist("quiet"), OLD)
    assert poll("*") == []
    index.add(sdist("a", "2.0"))
    index.add(sdist("brand-new"), OLD)
    index.add(sdist("junk-x"))
    index.fault = lambda path: "stale" if path == "/simple/a/" else None
    assert poll("*", exclude=("junk-*",)) == ["brand-new 1.0"]
    index.fault = lambda path: None
    assert poll("*") == ["a 2.0"]
    assert "/simple/quiet/" not in index.paths()
    assert [h["If-None-Match"] for path, h in index.requests if path == "/simple/"][-1]


def test_the_feed_is_ahead_of_the_root(index, poll):
    index.add(sdist("a"), OLD)
    index.feed, index.frozen_root = [("a", "1.0")], index.root_page()
    assert poll("*") == []
    index.feed.append(("A", "2.0"))
    assert poll("*") == []  # the page has not caught up with the feed
    index.add(sdist("a", "2.0"))
    assert poll("*") == ["a 2.0"]


def test_globs_and_requirements_files(index, poll, tmp_path):
    for name in ("ada-one", "ada-two", "other", "listed", "windows"):
        index.add(sdist(name), OLD)
    (tmp_path / "r.txt").write_text("listed\nwindows; os_name == 'nt'")
    assert poll("Ada_*", requirements=(tmp_path / "r.txt",)) == [
        "ada-one 1.0",
        "ada-two 1.0",
        "listed 1.0",
    ]


def test_yanks_are_mirrored_and_nothing_is_deleted(index, poll, services):
    for version in ("1.0", "2.0", "3.0"):
        index.add(sdist("a", version))
        publish(services, wheel("a", version), source=sdist("a", version))
    services.store.wheels.set_yanked(services.store.wheels.of_project("a")[2], "mine", "user")

    def reasons():
        poll("a")
        return [one.yanked for one in services.store.wheels.of_project("a") if one.path.exists()]

    index.change("a", "1.0", yanked="bad")
    index.change("a", "2.0")
    assert reasons() == ["bad", "no longer listed upstream", "mine"]
    index.change("a", "1.0", yanked=False)
    assert reasons() == [None, "no longer listed upstream", "mine"]
    index.fault = lambda path: "stale"
    assert reasons()[0] is None
    index.fault = lambda path: 500
    assert reasons()[0] is None


def test_a_failure_is_retried_only_when_its_cause_changes(index, poll, services):
    index.add(sdist("a"))
    fail(services, "a", "timeout")
    limits = services.settings.limits
    assert poll("a") == poll("a", settings={"limits": limits.replace(memory=1 << 30)}) == []
    assert poll("a", settings={"limits": limits.replace(time=99999)}) == ["a 1.0"]


def test_a_private_name_never_reaches_the_public_index(index, poll, tmp_path):
    for name in ("ours", "hosted", "corp-x"):
        index.add(sdist(name, "9.0"))
    folder = tmp_path / "sdists"
    folder.mkdir()
    name, data = sdist("ours")
    (folder / name).write_bytes(data[:100])
    with Index() as second:
        second.add(sdist("hosted"))
        private = Private(folder=folder, index_url=second.url, names=("corp-*",))
        assert poll("ours", "corp-x", private=private) == ["hosted 1.0"]
        (folder / name).write_bytes(data)
        assert poll(private=private) == ["hosted 1.0", "ours 1.0"]
        second.fault = lambda path: 500
        assert poll("hosted", private=private) == []
    assert poll("ours", "hosted") == ["ours 1.0"]  # the names stay private
    assert index.paths() == []


def test_a_notice_in_place_of_a_page_changes_nothing(index, poll, services, builder):
    index.add(sdist("a"))
    publish(services, "a", source=sdist("a"))
    index.fault = lambda path: "notice"
    assert poll("a") == []
    assert services.store.wheels.of_project("a")[0].yanked is None
    assert builder.build("b", status=3)["b"]["cause"] == "upstream"


def test_a_private_index_that_shows_a_notice_opens_no_name_to_the_public_one(index, poll, services):
    index.add(sdist("ours", "9.0"))
    with Index() as second:
        second.fault = lambda path: "notice"
        assert poll("ours", private=Private(index_url=second.url)) == []
    assert index.paths() == []
    assert services.store.projects.private_files("help") is None


def test_a_private_index_that_redirects_to_the_public_one_does_not_have_the_name(
    index, poll, services
):
    index.add(sdist("acme-core", "99"))
    index.add(sdist("public"))
    with Index() as second:
        second.redirect_unknown_to = index.url
        private = Private(index_url=second.url, names=("acme-*",))
        assert poll("acme-core", "public", private=private) == ["public 1.0"]
    assert index.paths() == ["/simple/public/"]
    assert services.store.projects.private_files("public") is None


def test_a_wrong_private_mark_can_be_undone(index, poll, services, builder):
    index.add(sdist("a"))
    services.store.projects.mark_private("a")
    assert (poll("a"), builder("private").stdout) == ([], "a\n")
    builder("private", "--forget", "A")
    assert poll("a") == ["a 1.0"]
    assert "not marked" in builder("private", "--forget", "a", status=2).stderr


def test_a_project_in_quarantine_is_not_offered_served_or_reused(index, poll, services, builder):
    index.add(sdist("a"))
    publish(services, "a", source=sdist("a"))
    page = builder.serve("serve") + "trixie/simple/a/"
    addresses = (page, page + "a-1.0-py3-none-any.whl")
    index.quarantined.add("a")
    assert poll("a") == []
    assert [httpx.get(address).status_code for address in addresses] == [404, 404]
    assert not list(builder.data.glob("index/**/*.whl"))
    assert builder.build("a==1.0", status=1)["a"]["cause"] == "quarantined"
    index.fault = lambda path: 500
    assert builder.build("a==1.0", status=1)["a"]["cause"] == "quarantined"
    assert builder.json("check") == []

    index.fault, index.quarantined = lambda path: None, set()
    assert builder.build("a==1.0")["a"]["reused"]
    assert [httpx.get(address).status_code for address in addresses] == [200, 200]
    assert [file["yanked"] for file in listed(builder)] == [False]


def test_the_daemon_does_not_build_a_removed_release_again(index, poll, services, builder):
    index.add(sdist("a"))
    publish(services, "a", source=sdist("a"))
    builder("remove", "a==1.0", "--yes")
    assert poll("a") == []
    index.add(sdist("a", "2.0"))
    assert poll("a") == ["a 2.0"]


def test_a_watched_file_has_its_constraints_and_hashes_followed(index, poll, tmp_path):
    for name in "ab":
        for version in ("1.0", "2.0"):
            index.add(sdist(name, version), OLD)
    digest = index.projects["b"][0]["hashes"]["sha256"]
    (tmp_path / "c.txt").write_text("a<2")
    (tmp_path / "r.txt").write_text(f"-c c.txt\na\nb --hash=sha256:{digest}")
    assert poll(requirements=(tmp_path / "r.txt",)) == ["a 1.0", "b 1.0"]
