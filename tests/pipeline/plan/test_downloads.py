"""Builds that download, against servers on loopback that the sandbox cannot reach."""

import hashlib
import shutil
import ssl
import tomllib
import zipfile

import pytest
import tomli_w

from tests.support.git import GitServer
from tests.support.packages import archive, sdist
from tests.support.running import record_of
from tests.support.targets import TOOLS
from tests.support.upstream import Index

pytestmark = pytest.mark.slow


def offer(server, name, files):
    filename, data = archive(name, "1.0", files)
    server.files[filename] = data
    return {"url": f"{server.root}files/{filename}", "sha256": hashlib.sha256(data).hexdigest()}


def set_recipe(builder, **keys):
    (builder.home / "a.toml").write_text(tomli_w.dumps({"apt": TOOLS} | keys))
    builder.configure(recipes=["a.toml"])


def read(result, name):
    return zipfile.ZipFile(result["wheel"]).read(name).decode()


@pytest.mark.long
@pytest.mark.extended
def test_what_cmake_fetches_comes_from_a_recipe_and_verifies_without_its_servers(
    builder, tmp_path, certificate
):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    builder.configure(ca_bundle=str(certificate[0]))
    with Index(tls) as web, GitServer(tmp_path / "git") as git:
        fetched, external = (offer(web, name, {"x": name}) for name in ("fetched", "external"))
        address, commit = git.commit("cloned.git", {"x": "cloned"})
        inner, inner_commit = git.commit("submodule", {"x": "submodule"})
        project = f"""cmake_minimum_required(VERSION 3.24)
            project(p NONE)
            include(FetchContent)
            include(ExternalProject)
            set(VERSION 1.0)
            FetchContent_Declare(fetched URL {fetched["url"].replace("-1.0", "-${VERSION}")})
            FetchContent_Declare(cloned GIT_REPOSITORY {address} GIT_TAG v1 GIT_SHALLOW TRUE)
            FetchContent_MakeAvailable(fetched cloned)
            ExternalProject_Add(external URL {external["url"]} SOURCE_DIR _deps/external-src
                CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")"""
        code = """
            subprocess.run("cmake . && make", shell=True, check=True)
            files["seen"] = subprocess.check_output("cat _deps/*-src/x sub/x vendor/x", shell=True)
        """
        package = sdist("a", code=code, files={"CMakeLists.txt": project})

        set_recipe(builder)
        failure = builder.build(package, status=1)["a"]
        assert failure["cause"] == "needs-network" and fetched["url"] in failure["detail"]
        assert web.requests == []
        written = builder("explain", "a", "--recipe").stdout
        assert tomllib.loads(written)["sources"] == [{"url": fetched["url"], "sha256": ""}]
        (builder.home / "a.toml").write_text(written)
        assert "sources.0: fill in its `sha256`" in builder("build", "a", status=2).stderr

        sources = [fetched, external, {"git": address, "commit": commit, "ref": "v1"}]
        sources.append({"git": inner, "commit": inner_commit, "folder": "sub"})
        sources.append(offer(web, "unpacked", {"x": "unpacked"}) | {"folder": "vendor"})
        set_recipe(builder, sources=sources)
        result = builder.build(package)["a"]
    assert read(result, "seen") == "clonedexternalfetchedsubmoduleunpacked"
    for source in record_of(result).lock.sources:
        (builder.settings.cache_dir / "files" / source.sha256[:2] / source.sha256).unlink()
    shutil.rmtree(tmp_path / "git")
    assert builder.json("verify", "a")[0]["verified"]


def test_a_download_that_the_log_does_not_name_is_found_out(builder, index):
    url = "https://downloads.example.org/data%20file.bin?version=1"
    code = f"import urllib.request; files['data'] = urllib.request.urlopen({url!r}).read()"
    set_recipe(builder, apt=[])
    failure = builder.build(sdist("a", code=code), status=1)["a"]
    assert url in failure["detail"]

    source = offer(index, "data", {})
    code = code.replace(url, source["url"]) + "; assert files['data'] == open('b/c', 'rb').read()"
    set_recipe(builder, apt=[], sources=[source | {"sha256": "0" * 64}])
    wrong = builder.build(sdist("a", code=code), status=1)["a"]
    assert wrong["cause"] == "bad-recipe" and source["sha256"] in wrong["detail"]
    set_recipe(
        builder,
        apt=[],
        sources=[source, source | {"file": "a"}],
        before_build=["mkdir b; mv a b/c"],
    )
    assert builder.build(sdist("a", code=code))["a"]["status"] == "built"


@pytest.mark.extended
def test_meson_gets_a_wrap_from_a_listed_host(builder, index):
    source = offer(index, "sub", {"meson.build": "project('sub')", "x": "wrapped"})
    wrap = f"""[wrap-file]
directory = sub-1.0
source_url = {source["url"]}
source_filename = sub.tar.gz
source_hash = {source["sha256"]}"""
    # meson would wait half a minute between its tries.
    meson = "import time; time.sleep = id; from mesonbuild.mesonmain import main; exit(main())"
    code = f"""
        subprocess.run(["/usr/bin/python3", "-c", {meson!r}, "setup", "b"], check=True)
        files["seen"] = open("subprojects/sub-1.0/x").read()
    """
    files = {"meson.build": "project('a')\nsubproject('sub')", "subprojects/sub.wrap": wrap}
    package = sdist("a", code=code, files=files)
    set_recipe(builder)
    assert builder.build(package, status=1)["a"]["cause"] == "needs-network"
    assert tomllib.loads(builder("explain", "a", "--recipe").stdout)["sources"] == [source]
    assert not any("sub-1.0" in path for path in index.paths())

    builder.configure(source_hosts=[index.root.split("/")[2]])
    assert read(builder.build(package)["a"], "seen") == "wrapped"


@pytest.mark.extended
def test_rust_with_no_cargo_lock_and_with_a_git_crate(builder, index, tmp_path):
    manifest = '[package]\nname = "{}"\nversion{}\n[dependencies]\n'
    code = "files['seen'] = subprocess.check_output(['cargo', 'run'])"
    with GitServer(tmp_path / "git") as git:
        workspace = {
            "Cargo.toml": '[workspace]\nmembers = ["c/*"]\n[workspace.package]\nversion = "1.0.0"',
            "c/far/Cargo.toml": manifest.format("far", ".workspace = true"),
            "c/far/src/lib.rs": "pub const N: u8 = 7;",
        }
        address, commit = git.commit("crates", workspace)
        cargo_lock = f"""version = 3
            [[package]]
            name = "a"
            version = "1.0.0"
            dependencies = ["far"]
            [[package]]
            name = "far"
            version = "1.0.0"
            source = "git+{address}?tag=v1#{commit}" """
        pinned = {
            "Cargo.toml": manifest.format("a", '="1.0.0"') + f'far = {{git="{address}", tag="v1"}}',
            "Cargo.lock": cargo_lock,
            "src/main.rs": 'fn main() { print!("{}", far::N) }',
        }
        loose = {
            "Cargo.toml": manifest.format("b", '="1.0.0"') + 'libc = "0.2"\nnum_cpus = "1"',
            "src/main.rs": 'fn main() { print!("{}", size_of::<libc::time_t>()) }',
        }
        set_recipe(builder, rust=True, environment={"CARGO_NET_RETRY": "0"})
        (builder.home / "b.toml").write_text(
            'rust = true\nas_of = 2025-07-01\napt = ["libyaml-dev"]'
        )
        builder.configure(recipes=["a.toml", "b.toml"], source_hosts=[git.root.split("/")[2]])
        results = builder.build(
            sdist("a", code=code, files=pinned), sdist("b", code=code, files=loose)
        )
    assert (read(results["a"], "seen"), read(results["b"], "seen")) == ("7", "8")  # as libyaml's
    lock = record_of(results["b"]).lock
    assert ("libc", "0.2.174") in [(crate.name, crate.version) for crate in lock.crates]
    assert 'name = "hermit-abi"' in lock.cargo_locks["Cargo.lock"]
    assert builder.json("verify", "b")[0]["verified"]
