import os
import subprocess
import tarfile
import zipfile

import pytest

from builder import files
from builder.errors import UsageError
from builder.projects.checkout import Checkout
from builder.upstream.clone import clone
from tests.support.git import GitServer
from tests.support.running import no_docker, record_of
from tests.support.targets import TOOLS

FROM_GIT = """
[build-system]
requires = ["setuptools>=80", "setuptools-scm>=8"]
build-backend = "setuptools.build_meta"
[project]
name = "app"
dynamic = ["version"]
dependencies = ["lib"]
[tool.setuptools]
py-modules = ["app"]
[tool.setuptools_scm]
"""
PLAIN = """
[build-system]
requires = ["flit_core>=3.9,<4"]
build-backend = "flit_core.buildapi"
[project]
name = "lib"
version = "2.0"
description = "A library"
"""


@pytest.fixture
def server(tmp_path):
    with GitServer(tmp_path / "served") as served:
        yield served


def packed(builder, folder, history=False):
    scratch = files.make_dirs(files.partial(builder.home / "scratch"))
    checkout = Checkout(folder, scratch, builder.settings)
    checkout.pack(scratch / "tar", history=history)
    with tarfile.open(scratch / "tar") as tar:
        tar.extractall(scratch, filter="data")
    found = (path for path in (scratch / "checkout").rglob("*") if not path.is_dir())
    return checkout, scratch / "checkout", {str(p.relative_to(scratch / "checkout")) for p in found}


@pytest.mark.parametrize("committed", [True, False])
def test_only_source_is_packed(builder, server, committed):
    folder, source = server.folder / "app", {".gitignore": ".env\n", "setup.py": "", "é/a b.py": ""}
    if committed:
        server.commit("app", source)
    litter = (".env", "env/pyvenv.cfg", "env/lib/x.py", "wheels/.builder-wheelhouse.json")
    for name, text in (source | dict.fromkeys([*litter, "app.egg-info/a", "new.py"], "")).items():
        files.write(folder / name, text)
    (folder / "inside").symlink_to("new.py")
    assert packed(builder, folder)[2] == {*source, "new.py", "inside"}


@pytest.mark.parametrize("rules", [".env\n", ".env\nnew/\n", "/new/.env\n", "*\n**/.env\n"])
@pytest.mark.parametrize("has_commit", [True, False])
def test_a_new_folder_follows_the_rules_of_its_repository(builder, server, rules, has_commit):
    if has_commit:
        server.commit("repository", {"README": ""})
    server.git("repository", "init", "--quiet")
    for name, text in {".gitignore": rules, "new/setup.py": "", "new/.env": "secret"}.items():
        files.write(server.folder / "repository" / name, text)
    assert packed(builder, server.folder / "repository/new")[2] == {"setup.py"}


def test_clones_and_submodules_are_packed_as_they_are_on_disk(builder, server):
    library, _ = server.commit("library", {"old.c": "", ".gitignore": "*.o"})
    server.commit("app", {"setup.py": "", ".gitignore": ".env"})
    server.git("app", "submodule", "add", library, "sub")
    server.commit("app", {})
    server.git("app", "clone", "--quiet", library, "vendor/clone")
    folder = server.folder / "app"
    for name in ("sub/new.c", "sub/new.o", "sub/.env", "vendor/clone/new.c", "vendor/clone/.env"):
        files.write(folder / name, "")
    (folder / "absolute").symlink_to(folder / "setup.py")
    found = packed(builder, folder)[2]
    inside = {f"{place}/{name}" for place in ("sub", "vendor/clone") for name in ("old.c", "new.c")}
    assert found >= {*inside, "absolute"}
    assert found.isdisjoint({"sub/new.o", "sub/.env", "vendor/clone/.env"})


@pytest.mark.parametrize("kind", ["link", "git-lfs pointer", "submodule"])
def test_what_the_sandbox_could_not_use_is_refused_by_name(builder, server, tmp_path, kind):
    server.commit("app", {"setup.py": ""})
    path = server.folder / "app/data"
    if kind == "link":
        files.write(tmp_path / "shared.py", "")
        path.symlink_to(tmp_path / "shared.py")
    elif kind == "submodule":
        server.git("app", "submodule", "add", server.commit("library", {"a": ""})[0], "data")
        server.commit("app", {})
        server.git("app", "submodule", "deinit", "data")
    else:
        path.write_text(f"version https://git-lfs.example/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(UsageError, match=f"{path} is a {kind}"):
        packed(builder, path.parent)
    files.write(path.with_name(".gitattributes"), "data export-ignore\n")
    assert "setup.py" in packed(builder, path.parent)[2]


@pytest.mark.parametrize("target", ["../../gone", "../ignored"])
def test_a_link_that_would_dangle_is_refused_outside_git_too(builder, target):
    folder = builder.home / "app"
    for name, text in {"setup.py": "", ".gitignore": "ignored", "ignored/a": "", "é/a": ""}.items():
        files.write(folder / name, text)
    (folder / "é/link").symlink_to(target)
    with pytest.raises(UsageError, match="link is a link"):
        packed(builder, folder)
    files.write(folder / ".gitattributes", "é/ export-ignore\n")
    assert "é/link" not in packed(builder, folder)[2]


def test_every_checkout_of_a_commit_is_packed_alike(builder, server, tmp_path):
    server.commit("app", {"sub/setup.py": "", "a": "1"})
    server.git("app", "tag", "--annotate", "--message", "one", "v1.0")
    _, commit = server.commit("app", {"a": "2"})
    command = ["git", "clone", "--quiet", server.folder / "app", tmp_path / "other"]
    subprocess.run(command, check=True, umask=0o077)
    os.utime(tmp_path / "other/a", (1, 1))
    first, unpacked, _ = packed(builder, server.folder / "app/sub", history=True)
    assert (first.inner, first.key) == ("sub", packed(builder, tmp_path / "other/sub")[0].key)

    def describe(folder):
        return subprocess.check_output(["git", "describe", "--dirty"], cwd=folder, text=True)

    assert describe(unpacked) == f"v1.0-1-g{commit[:7]}\n"
    (tmp_path / "other/a").write_text("3")
    changed, unpacked, _ = packed(builder, tmp_path / "other/sub", history=True)
    assert changed.key != first.key
    assert describe(unpacked).endswith("-dirty\n")


def test_submodules_are_followed_only_where_the_user_allows(builder, server, tmp_path):
    with GitServer(tmp_path / "elsewhere") as elsewhere:
        near, far = server.commit("near", {"n": ""})[0], elsewhere.commit("far", {"f": ""})[0]
        server.commit("app", {"setup.py": ""})
        for url in (near, far):
            server.git("app", "submodule", "add", url)
            address, _ = server.commit("app", {})

        def cloned(revision, allowed):
            folder = files.make_dirs(files.partial(tmp_path / "clone"))
            clone(address, revision, folder, builder.settings, lambda url: allowed)
            return packed(builder, folder)[2]

        assert "near/n" in cloned(server.git("app", "rev-parse", "HEAD~"), False)
        assert "far/f" in cloned(None, True)
        with pytest.raises(UsageError, match=f"on another server: {far}"):
            cloned(None, False)
        with pytest.raises(UsageError, match="has no revision v9"):
            cloned("v9", False)


@pytest.mark.slow
@pytest.mark.extended
def test_a_folder_and_its_address_give_the_same_wheel(make_builder, server):
    contents = {"pyproject.toml": FROM_GIT, "app.py": "import lib", ".gitignore": ".env"}
    address, commit = server.commit(
        "app", contents | {"lib/pyproject.toml": PLAIN, "lib/lib.py": ""}
    )
    server.git("app", "tag", "v1.4")
    folder = server.folder / "app"
    files.write(folder / ".env", "a secret")
    first, second = make_builder("first"), make_builder("second")
    for one in (first, second):
        for name in ("app", "lib"):
            one.set_recipe(name, apt=TOOLS)
    (first.home / "r.txt").write_text(f"-e {folder}\nlib @ git+{address}@{commit}#subdirectory=lib")
    flags = ("-r", "r.txt", "--with-deps", "-w", "house")
    results = first.build(*flags)
    assert {name: one["version"] for name, one in results.items()} == {"app": "1.4", "lib": "2.0"}
    assert results["app"]["tested"] == "import"
    assert "app.py" in zipfile.ZipFile(results["app"]["wheel"]).namelist()
    sdist = record_of(results["app"]).lock.sdist
    with tarfile.open(first.store.inputs.path(sdist.sha256)) as tar:
        assert not {part for name in tar.getnames() for part in name.split("/")} & {".git", ".env"}
    assert first.build(*flags, env=no_docker())["app"]["reused"]

    for note in second.settings.cache_dir.glob("pages/sdist-*"):
        note.unlink()
    again = second.build(f"git+{address}@v1.4")["app"]
    assert (again["sha256"], record_of(again).lock.sdist) == (results["app"]["sha256"], sdist)


@pytest.mark.slow
def test_nothing_is_built_if_a_projects_sdist_cannot_be_made(builder):
    system = '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]'
    files.write(builder.home / "app/pyproject.toml", system)
    files.write(builder.home / "app/b.py", "def build_sdist(*_): raise OSError('no README')")
    (result,) = builder.build("./app", "other", status=1).values()
    assert result["detail"].startswith("Its sdist could not be made.")
    assert "no README" in result["detail"]
