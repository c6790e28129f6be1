"""A source that a user's file names is followed, or the command is refused."""

import hashlib
import io
import json
import tarfile

import pytest
import tomli_w

from builder import files
from tests.support.packages import archive, sdist, wheel
from tests.support.running import no_docker
from tests.support.upstream import Index, Server

PIWHEELS = "https://piwheels.invalid/simple"


def static_sdist(name, version="1.0"):
    """Its metadata can be trusted, so that a dry run needs no container."""
    return archive(
        name, version, {"PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"}
    )


@pytest.fixture
def own(builder, index, tmp_path):
    """The user's index has `ours` 1.0, and upstream a stranger's 1.0 and 9.0."""
    builder.configure(cache_dir=str(tmp_path / "cache"), upstream_attempts=1)
    builder.env |= no_docker()
    for package in (wheel("ours"), wheel("ours", "9.0"), wheel("helper")):
        index.add(package)
    with Index() as served:
        served.add(static_sdist("ours"))
        files.write(builder.home / "vendor/ours-1.0.tar.gz", static_sdist("ours")[1])
        files.write(builder.home / "simple/ours/ours-1.0.tar.gz", static_sdist("ours")[1])
        yield served


def plan(builder, text, *flags, name="r.txt", status=0, **options):
    files.write(builder.home / name, text)
    steps = builder.json("build", "-r", name, "--dry-run", *flags, status=status, **options)
    return {step["name"]: f"{step['action']} {step['version'] or step['detail']}" for step in steps}


def refusal(builder, text, name="r.txt"):
    files.write(builder.home / name, text)
    return builder("build", "-r", name, "--dry-run", status=2).stderr


@pytest.mark.parametrize(
    "options",
    [
        "--index-url {own}",
        "-i{own}",
        "--extra-index-url={own}",
        "--index-url {own}\n--extra-index-url {upstream}",
        "--extra-index-url {own} --trusted-host example.org\n--index-url {upstream}",
        "--index-url {own}\n--index-url {upstream}",
        "--no-index --find-links vendor",
        "-f ./vendor",
        "--find-links {own}ours/",
        "--index-url file://{home}/simple",
        f"--extra-index-url {PIWHEELS}\n--extra-index-url {{own}}",
    ],
)
def test_the_users_own_source_wins(builder, index, own, options):
    own.html = True
    if "ours/" in options:
        own.projects["ours"][0]["url"] = f"{own.root}files/ours-1.0.tar.gz"
    text = options.format(own=own.url, upstream=index.url, home=builder.home)
    assert plan(builder, f"ours\n{text}") == {"ours": "build 1.0"}
    assert index.paths() == []


@pytest.mark.parametrize(
    ("options", "helper"),
    [
        ("--extra-index-url {own}", "download 1.0"),
        ("-f vendor", "download 1.0"),
        (f"--index-url {PIWHEELS}", "download 1.0"),
        ("--index-url {own}", "only {own} counts for it"),
        ("--no-index\n-f vendor\n-i {upstream}", "--no-index leaves only --find-links"),
    ],
)
def test_upstream_is_asked_only_if_the_file_allows_it(builder, index, own, options, helper):
    places = {"own": own.url, "upstream": index.url}
    found = plan(builder, f"helper\n{options.format(**places)}", status=None)
    assert helper.format(**places) in found["helper"]


@pytest.mark.parametrize("fault", [500, 401, "notice"])
def test_no_namesake_stands_in_while_the_users_index_is_down(builder, index, own, fault):
    own.fault = lambda path: fault
    files.write(
        builder.home / "r.txt", f"--extra-index-url {own.url.replace('//', '//me:hunter2@')}\nours"
    )
    done = builder("build", "-r", "r.txt", "--dry-run", status=3)
    assert own.url in done.stderr and "hunter2" not in done.stdout + done.stderr
    assert index.paths() == []


def test_each_index_gets_its_own_login(builder, own):
    own.add(static_sdist("more"))
    with Server() as front:

        def answer(handler):
            team, _, name = handler.path.strip("/").partition("/")
            right = {"a": "Basic YTox", "b": "Basic Yjoy"}[team]
            if handler.headers["Authorization"] != right:
                return 401, {}, b""
            if name != {"a": "ours", "b": "more"}[team]:
                return 404, {}, b""
            return (
                200,
                {},
                f'<a href="{own.root}files/{name}-1.0.tar.gz">{name}-1.0.tar.gz</a>'.encode(),
            )

        front.answer, host = answer, front.root.removeprefix("http://")
        text = f"--extra-index-url http://a:1@{host}a\n--extra-index-url http://b:${{TOKEN}}@{host}b\nours\nmore"
        assert plan(builder, text, env={"TOKEN": "2"}) == {"more": "build 1.0", "ours": "build 1.0"}
        assert "TOKEN is not set" in refusal(builder, text)


def test_namesakes_in_two_of_the_users_indexes_are_refused(builder, index, own):
    with Index() as mirror:
        mirror.add(wheel("ours", "9.0"))
        text = f"-i {own.url}\n--extra-index-url {mirror.url}\nours"
        assert "Two of your indexes have a project named ours" in refusal(builder, text)
        assert plan(builder, text, "--same-as-upstream", mirror.root) == {"ours": "build 1.0"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "build 2.0"),
        ("--only-binary both", "download 1.0"),
        ("--only-binary=:all:", "download 1.0"),
        ("--only-binary :all:\n--no-binary Both\nboth<2", "build 1.0"),
        ("--no-binary other,both\nboth<2", "build 1.0"),
        ("--no-binary :all:\n--no-binary :none:\nboth<2", "download 1.0"),
        ("--only-binary both\nboth>1", "--only-binary applies to it"),
    ],
)
def test_wheels_or_sdists_only(builder, index, own, options, expected):
    for package in (wheel("both"), static_sdist("both"), static_sdist("both", "2.0")):
        index.add(package)
    assert expected in plan(builder, f"both\n{options}", status=None)["both"]


def project(tool):
    own = {"name": "app", "version": "1", "dependencies": ["ours", "helper"]}
    return tomli_w.dumps({"project": own, "tool": tool})


@pytest.mark.parametrize(
    "tool",
    [
        '{"uv": {"sources": {"Ours": {"index": "i"}}, "index": [{"name": "i", "url": "URL", "explicit": true}]}}',
        '{"uv": {"index": [{"url": "URL"}]}}',
        '{"uv": {"find-links": ["vendor"]}}',
        '{"uv": {"pip": {"extra-index-url": ["URL"]}}}',
        '{"uv": {"sources": {"ours": {"index": "i"}}, "index": [{"name": "i", "url": "vendor", "format": "flat", "explicit": true}]}}',
        '{"uv": {"index": [{"url": "URL"}], "no-sources": true, "sources": {"ours": {"path": "gone"}}}}',
        '{"poetry": {"source": [{"name": "i", "url": "URL", "secondary": true}]}}',
        '{"poetry": {"dependencies": {"ours": {"source": "i"}}, "group": {"dev": {"dependencies": {"ours": {"source": "PyPI"}}}}, "source": [{"name": "i", "url": "URL", "priority": "explicit"}]}}',
        '{"uv": {"sources": {"ours": {"path": "vendor/ours-1.0.tar.gz"}}}}',
        '{"poetry": {"source": [{"name": "i", "url": "URL", "priority": "supplemental"}]}}',
        '{"poetry": {"source": [{"name": "i", "url": "URL"}, {"name": "PyPI"}]}}',
        '{"poetry": {"dependencies": {"ours": {"source": "i"}}, "source": [{"name": "i", "url": "URL", "priority": "explicit"}]}}',
        '{"pdm": {"source": [{"name": "i", "url": "URL"}]}}',
    ],
)
def test_the_sources_of_a_pyproject(builder, index, own, tool):
    text = project(json.loads(tool.replace("URL", own.url)))
    assert plan(builder, text, name="pyproject.toml") == {
        "helper": "download 1.0",
        "ours": "build 1.0",
    }
    assert index.paths() == ["/simple/helper/"]


def pinned_to(url, **more):
    index = {"name": "i", "url": url, "explicit": True}
    return project({"uv": {"sources": {"ours": {"index": "i", **more}}, "index": [index]}})


def test_a_source_with_a_marker_holds_only_for_its_targets(builder, own):
    files.write(builder.home / "pyproject.toml", pinned_to(own.url, marker="python_version<'3.12'"))
    targets = ("--target", "bookworm", "--target", "trixie")
    steps = builder.json("build", "-r", "pyproject.toml", "--dry-run", *targets)
    found = {step["target"]: step["version"] for step in steps if step["name"] == "ours"}
    assert found == {"bookworm": "1.0", "trixie": "9.0"}


def test_a_later_file_does_not_displace_an_earlier_ones_source(builder, index, own):
    files.write(builder.home / "a/pyproject.toml", pinned_to(index.url))
    files.write(builder.home / "b/pyproject.toml", pinned_to(own.url))
    said = refusal(builder, "-r a/pyproject.toml\n-r b/pyproject.toml")
    assert "ours is to come from both upstream (a/pyproject.toml" in said
    tool = {"uv": {"index": [{"url": index.url, "default": True}]}}
    files.write(builder.home / "a/pyproject.toml", project(tool))
    assert plan(builder, f"-i {own.url}\n-r a/pyproject.toml")["ours"] == "build 1.0"


@pytest.mark.parametrize(
    "address", ["me:hunter2@host/simple", "http:/me:hunter2@host", "hunter2@h"]
)
def test_a_mistyped_address_does_not_show_its_login(builder, own, address):
    said = refusal(builder, f"-i {address}\nours")
    assert "That is not an http://" in said and "hunter2" not in said


def test_a_workspace_above_may_name_its_members_in_any_way(builder, own):
    above = {"tool": {"uv": {"workspace": {"members": ["/no/such/*", "", "."]}}}}
    files.write(builder.home / "pyproject.toml", tomli_w.dumps(above))
    assert plan(builder, pinned_to(own.url), name="app/pyproject.toml")["ours"] == "build 1.0"


def pylock(url, digest, **more):
    package = {
        "name": "ours",
        "version": "1.0",
        "wheels": [{"url": url, "hashes": {"sha256": digest}}],
    }
    return tomli_w.dumps({"lock-version": "1.0", "created-by": "pip", "packages": [package | more]})


@pytest.mark.parametrize(
    ("place", "names_index", "expected"),
    [
        ("own", True, "build 1.0"),
        ("own", False, "no sdist, and no wheel for armv7l on trixie (only the lock's own files"),
        ("upstream", False, "download 1.0"),
    ],
)
def test_a_lock_with_only_a_wheel_for_x86(builder, index, own, place, names_index, expected):
    """`pip lock` writes these. That wheel's hash still shows whose project it is."""
    filename, data = wheel("ours", tag="cp311-cp311-manylinux2014_x86_64")
    server = own if place == "own" else index
    server.add((filename, data))
    more = {"index": server.url} if names_index else {}
    text = pylock(f"{server.root}files/{filename}", hashlib.sha256(data).hexdigest(), **more)
    assert expected in plan(builder, text, name="pylock.toml", status=None)["ours"]


@pytest.mark.parametrize("more", [{}, {"index": PIWHEELS}])
def test_a_lock_against_piwheels_is_built_only_if_told_to(builder, own, more):
    text = pylock(f"{PIWHEELS}/ours/ours-1.0-cp311-cp311-linux_armv7l.whl", "0" * 64, **more)
    said = refusal(builder, text, "pylock.toml")
    assert f"is locked to {PIWHEELS}" in said and "--same-as-upstream piwheels.invalid" in said
    flags = ("--same-as-upstream", "piwheels.invalid")
    assert plan(builder, text, *flags, name="pylock.toml") == {"ours": "download 1.0"}


def test_a_pylock_is_stale_once_the_project_beside_it_needs_more(builder, index, own):
    filename = "ours-1.0-py3-none-any.whl"
    text = pylock(
        f"{index.root}files/{filename}", hashlib.sha256(index.files[filename]).hexdigest()
    )
    files.write(builder.home / "pyproject.toml", project({}))
    assert "the project beside it now requires helper" in refusal(builder, text, "pylock.toml")
    assert plan(builder, text, name="pylock.docs.toml") == {"ours": "download 1.0"}


def test_the_daemon_follows_a_watched_files_sources(builder, index, own):
    files.write(builder.home / "lib/pyproject.toml", '[project]\nname = "helper"\nversion = "1"')
    own.add(static_sdist("more"))
    index.add(static_sdist("helper", "9.0"))
    files.write(
        builder.home / "r.txt",
        f"--extra-index-url {own.url.replace('//', '//me:hunter2@')}\nours\n./lib\nhelper",
    )
    builder("sweep", "-r", "r.txt", status=3)  # with no Docker, it only queues
    (queued,) = builder.store.queue.everything()
    assert (str(queued.job), queued.private) == ("ours 1.0 (trixie)", True)
    assert b"hunter2" not in b"".join(map(files.read_input, builder.data.glob("builder.db*")))
    assert "ours" not in (builder.data / "index/index.html").read_text()


BACKEND_OF_A_FOLDER = """
import tarfile
def build_sdist(directory, config_settings=None):
    with tarfile.open(directory + "/{name}-1.0.tar.gz", "w:gz") as tar:
        tar.add(".", "{name}-1.0")
    return "{name}-1.0.tar.gz"
"""


def write_folder(folder, package, more=""):
    """Unpack a test sdist as a project's folder, with more text for its pyproject.toml."""
    with tarfile.open(fileobj=io.BytesIO(package[1])) as tar:
        for member in tar:
            files.write(folder / member.name.partition("/")[2], tar.extractfile(member).read())
    with (folder / "backend.py").open("a") as backend:
        backend.write(BACKEND_OF_A_FOLDER.format(name=package[0].partition("-")[0]))
    with (folder / "pyproject.toml").open("a") as tables:
        tables.write(more)


@pytest.mark.slow
@pytest.mark.extended
def test_a_folders_sources_serve_its_build_and_its_requirements(builder, index):
    for name in ("lib", "ours", "tool"):
        index.add(wheel(name, "9.0"))
    with Index() as own:
        own.add(sdist("ours", build=["tool"], code="import tool; assert tool.VERSION == '1.0'"))
        own.add(wheel("tool"))
        address = own.url.replace("//", "//me:hunter2@")
        tables = f"""
            [project]
            name = "app"
            version = "1.0"
            dependencies = ["lib", "ours"]
            [tool.uv]
            sources.lib.path = "../lib"
            index = [{{ url = "{address}" }}]
        """
        write_folder(builder.home / "app", sdist("app", requires=["lib", "ours"]), tables)
        write_folder(builder.home / "lib", sdist("lib"))
        results = builder.build("./app", "--with-deps")
    assert {
        name: (one["version"], one["private"]) for name, one in results.items()
    } == dict.fromkeys(("app", "lib", "ours"), ("1.0", True))
    assert [path for path in index.paths() if "pip" not in path] == []
    told = (*builder.data.glob("logs/*/*/*"), *builder.data.glob("private/**/*.[hj]*"))
    assert [path for path in told if b"hunter2" in path.read_bytes()] == []


def test_an_sdists_own_source_is_not_replaced_by_upstream(builder, own):
    metadata = "Metadata-Version: 2.2\nName: app\nVersion: 1.0\nRequires-Dist: ours\n"
    tables = project({"uv": {"sources": {"ours": {"path": "../ours"}}}})
    app = builder.save(archive("app", "1.0", {"PKG-INFO": metadata, "pyproject.toml": tables}))
    assert "you must list it yourself" in plan(builder, str(app), "--with-deps", status=1)["ours"]
    assert plan(builder, f"{app}\n-f vendor", "--with-deps")["ours"] == "build 1.0"
    assert plan(builder, f"{app}\nours>1", "--with-deps")["ours"] == "download 9.0"
