"""Nothing private reaches `index/`, or a reader with no login."""

import gzip
import hashlib
import io
import os
import random
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
import tomli_w

from builder import cli, files
from builder.index.serving import listener, server
from builder.jobs.services import open_services
from builder.model.download import Download
from tests.support import tools
from tests.support.git import GitServer
from tests.support.packages import archive, sdist, wheel
from tests.support.published import claim, fail, job_of, publish
from tests.support.running import record_of
from tests.support.upstream import JSON, Index

SECRET = "hush"  # is in every private name, and in every private file
LOGIN = "pi:raspberry"


def unpacked(data):
    """The bytes, and whatever they hold in compressed form."""
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if data.startswith(b"PK"):
        inside = zipfile.ZipFile(io.BytesIO(data))
        return data + b"".join(map(inside.read, inside.namelist()))
    return data


def leaks(builder):
    """The paths in `index/` that give the secret away."""
    index = builder.data / "index"
    return [
        name
        for path in index.rglob("*")
        if SECRET in (name := str(path.relative_to(index)))
        or (
            path.is_file()
            and path.stat().st_size < 100_000  # the rest are Debian's packages
            and SECRET.encode() in unpacked(path.read_bytes())
        )
    ]


def anonymous_leaks(builder, url):
    """Ask for all that either tree has, at the root and below /private/, with no right login."""
    places = {"metrics", "health"}
    for tree in (builder.data / "index", builder.data / "private"):
        found = (path for path in tree.rglob("*") if path.is_file())
        places |= {str(path.relative_to(tree)) for path in found}
    places |= {str(path.relative_to(builder.data)) for path in builder.data.glob("inputs/*/*")}
    places |= {place.removesuffix("index.html") for place in places}
    with httpx.Client(base_url=url, headers={"Accept": f"{JSON}, */*"}) as client:
        replies = [client.get(place) for place in places]
        replies += [client.get(f"private/{place}", auth=("pi", "guess")) for place in places]
    return [
        str(reply.url)
        for reply in replies
        if SECRET.encode() in unpacked(reply.content)
        or (SECRET in reply.url.path and reply.status_code < 400)
    ]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_no_mix_of_builds_removals_and_settings_leaks(builder, index, tmp_path, seed, monkeypatch):
    chance, folder = random.Random(seed), files.make_dirs(builder.home / "sdists")
    builder.configure(cache_dir=str(tmp_path / "cache"), upstream_attempts=1)
    monkeypatch.chdir(builder.home)
    monkeypatch.setattr("builder.cli.console.prepare", lambda **_: None)  # pytest has the signals
    for name in ("open", "shared"):
        index.add(wheel(name, "0.1"))

    def pick():
        """A release. One name has both upstream's sdist and patched ones of the same version."""
        name = chance.choice(["open", "shared", "shared", f"{SECRET}-a", f"{SECRET}-b"])
        private = SECRET in name or (name == "shared" and chance.random() < 0.5)
        text = f"{SECRET if private else 'public'} {chance.randrange(2)}"
        return name, private, text, archive(name, "1.0", {".env": text})

    def built(services):
        name, private, text, source = pick()
        # A private sdist may also give the very bytes that upstream's does.
        text = chance.choice([text, "public 0"]) if name == "shared" else text
        package = wheel(name, files={"a.py": text}, metadata=f"Summary: {text}\n")
        target, log = chance.choice(["bookworm", "trixie"]), SECRET if private else "public"
        publish(services, package, target, source=source, private=private, log=log)

    def failed(services):
        name, private, text, source = pick()
        fail(services, name, "unknown", log=text, detail=text, source=source if private else None)

    def killed(services):
        name, private, text, source = pick()
        job = job_of(services, name, "1.0", "trixie", source, private)
        services.store.queue.release(claim(services, job, text))

    def dropped_in(services):
        files.write(folder / f"{SECRET}_c-1.0.tar.gz", archive(f"{SECRET}-c", "1.0", {})[1])
        services.private_folder.scan()

    def command(*words):
        return lambda services: cli.main([word or pick()[0] for word in words])

    def lost_database(services):
        services.store.db.close()
        for path in builder.data.glob("builder.db*"):
            path.unlink()
        assert cli.main(["check", "--repair"]) == 0
        assert not (builder.data / "exposed.txt").exists()

    steps = [built] * 6 + [failed] * 3 + [killed, dropped_in]
    steps += [
        command("remove", "", "--yes"),
        command("yank", ""),
        command("private", "--forget", ""),
    ]
    options = {"login": LOGIN, "list_upstream": True, "private_inputs": None}
    for number in range(30):
        chosen = {key: value for key, value in options.items() if chance.random() < 0.5}
        if "private_inputs" in chosen:
            chosen["private_inputs"] = chance.random() < 0.5
        builder.configure(serve=chosen, private=chance.choice([{}, {"folder": "sdists"}]))
        with open_services(builder.settings) as services:
            step = chance.choice(steps)
            step(services)
            services.site.refresh()
            services.site.refresh_overview()
            assert leaks(builder) == [], (number, step)
            if number % 6 == 5:
                app = server.application(builder.settings, services.store, services.index)
                with listener.serving(app, "127.0.0.1", 0) as url:
                    assert anonymous_leaks(builder, url) == [], (number, step)
        if number == 20:
            lost_database(services)
    assert any(wheel.name.startswith(SECRET) for wheel in builder.store.wheels.all())
    assert cli.main(["check"]) == 0


@pytest.fixture
def ours(services):
    """The address of a private wheel's sdist, below a tree."""
    source = archive(SECRET, "1.0", {".env": SECRET})
    publish(services, SECRET, source=source, private=True)
    digest = hashlib.sha256(source[1]).hexdigest()
    return f"inputs/{digest[:2]}/{digest}"


@pytest.mark.parametrize(
    ("settings", "anonymous", "logged_in"),
    [
        ({}, [404, 403], 403),
        ({"login": LOGIN}, [404, 401], 200),
        ({"trusted_network": True}, [200, 200], 200),
    ],
)
def test_who_gets_a_private_wheel(builder, ours, settings, anonymous, logged_in):
    builder.configure(serve=settings)
    url = builder.serve("serve")
    for place in (ours, f"trixie/simple/{SECRET}/", f"project/{SECRET}/", "logs/1.txt"):
        assert [httpx.get(url + top + place).status_code for top in ("", "private/")] == anonymous
        assert (
            httpx.get(f"{url}private/{place}", auth=tuple(LOGIN.split(":"))).status_code
            == logged_in
        )
    assert leaks(builder) == []


def test_withheld_sources_stay_withheld_whatever_runs_next(builder, ours):
    elsewhere = {
        "BUILDER_DATA_DIR": str(builder.data),
        "BUILDER_CACHE_DIR": str(builder.home / "c"),
    }
    builder.configure(serve={"private_inputs": False})
    builder("build", "nothing", status=1)
    builder("yank", SECRET, "--config", os.devnull, env=elsewhere)
    assert list(builder.data.glob(f"*/{ours}")) == []
    builder.configure(serve={"private_inputs": True})
    builder("build", "nothing", status=1)
    assert list(builder.data.glob(f"*/{ours}")) == [builder.data / "private" / ours]


def test_a_private_name_is_not_filled_in_from_upstream(builder, index, services):
    index.add(wheel(SECRET, "9.0"))
    fail(services, SECRET, "unknown", source=sdist(SECRET))
    url = builder.serve("serve", "--list-upstream")
    assert httpx.get(f"{url}trixie/simple/{SECRET}/").status_code == 404
    assert index.paths() == []


@pytest.mark.parametrize("interrupted", [False, True])
def test_remove_deletes_an_sdist_that_has_no_wheel(builder, services, interrupted):
    source = archive(SECRET, "1.0", {".env": "hunter2"})
    if interrupted:
        job_of(services, SECRET, "1.0", "trixie", source, private=True)
    else:
        fail(services, SECRET, "unknown", source=source, log="hunter2")
    builder("remove", SECRET, "--yes")
    for root in (builder.data, services.cache.root):
        kept = [path for path in root.rglob("*") if path.is_file()]
        assert [path for path in kept if b"hunter2" in unpacked(path.read_bytes())] == []
    assert builder.json("check") == []


def test_a_patched_copy_can_be_removed_without_upstreams_wheel(builder, services):
    publish(services, "a")
    fail(services, "a", "unknown", source=archive("a", "1.0", {".env": SECRET}))
    assert "(trixie, private)" in builder("remove", "a==1.0", "--private", "--yes").stdout
    assert (len(services.store.wheels.all()), services.store.inputs.digests()) == (1, [])


@pytest.mark.slow
def test_installers_can_send_the_login(builder, ours, tmp_path):
    builder.configure(serve={"login": LOGIN})
    simple = builder.serve("serve") + "private/trixie/simple/"
    with_login, (user, password) = simple.replace("//", f"//{LOGIN}@"), LOGIN.split(":")
    files.write(tmp_path / "netrc", f"machine 127.0.0.1 login {user} password {password}")
    for address, env in ((with_login, {}), (simple, {"NETRC": str(tmp_path / "netrc")})):
        for tool in (["pip"], ["uv", "pip"]):
            into = files.partial(tmp_path / "site")
            tools.run(
                *tool, "install", "--target", into, "-i", address, SECRET, cwd=tmp_path, env=env
            )
            assert (into / f"{SECRET}.py").exists()
    project = {"name": "x", "version": "1", "dependencies": [SECRET]}
    tables = {"project": project, "tool": {"poetry": {"source": [{"name": "ours", "url": simple}]}}}
    files.write(tmp_path / "pyproject.toml", tomli_w.dumps(tables))
    env = {"POETRY_HTTP_BASIC_OURS_USERNAME": user, "POETRY_HTTP_BASIC_OURS_PASSWORD": password}
    tools.run("poetry", "lock", cwd=tmp_path, env=env)
    assert f"{SECRET}-1.0-py3-none-any.whl" in (tmp_path / "poetry.lock").read_text()


@pytest.mark.slow
def test_private_builds_and_all_that_uses_them(builder, make_builder, index, tmp_path):
    """The wheels install and verify for their owner, and show to nobody else."""
    app, lib = f"{SECRET}-app", f"{SECRET}-lib"
    for name in (app, lib):
        index.add(wheel(name, "9.0"))  # a stranger's
    index.add(wheel("helper"))
    index.add(sdist("plain"))
    index.add(sdist("tooled", build=["tool"], code="import tool; print(tool.NOTE)"))
    index.add(sdist("tested", requires=["tool"]))
    mine = (
        sdist(app, requires=[lib, "helper"], files={".env": SECRET}),
        sdist(lib),
        sdist("tool", code=f"""files['tool.py'] = 'NOTE = "{SECRET}"'"""),
        sdist(f"{SECRET}-broken", code="sys.exit('no')"),
    )
    results = builder.build(*mine, "plain", "tooled", "tested", "--with-deps", status=1)
    assert leaks(builder) == []
    assert [name for name, one in results.items() if not one["private"]] == ["plain", "helper"]

    said = builder("build", *map(builder.save, mine[:2])).stdout
    command = next(line for line in said.splitlines() if "pip install" in line)
    builder.configure(serve={"login": LOGIN})
    url = builder.serve("serve")
    assert anonymous_leaks(builder, url) == []
    page = httpx.get(f"{url}private/project/{app}/", auth=tuple(LOGIN.split(":"))).text
    assert "pip install http://INDEX/" in page and "--extra-index-url" not in page + command
    env = {"PIP_INDEX_URL": index.url, "PIP_TARGET": str(tmp_path / "site"), "PATH": "/usr/bin"}
    subprocess.run([sys.executable, "-m", *shlex.split(command)], env=env, check=True)
    installed = sorted(path.stem for path in (tmp_path / "site").glob("*.dist-info"))
    assert installed == ["helper-1.0", f"{SECRET}_app-1.0", f"{SECRET}_lib-1.0"]

    alone = builder("build", builder.save(sdist(f"{SECRET}-top", requires=[lib]))).stdout
    assert results[lib]["wheel"] in alone  # though this command was not given its sdist

    digest = record_of(results[lib]).lock.sdist.sha256
    reader = make_builder("reader", index, cache_dir=str(builder.partial_cache(digest)))
    address = f"{url}private/trixie/simple/{lib}/{Path(results[lib]['wheel']).name}"
    reader("verify", address, status=3)
    assert reader.json("verify", address.replace("//", f"//{LOGIN}@"))[0]["verified"]

    index.add(wheel("tool", "2.0"))
    assert not builder.build("tested")["tested"]["private"]  # now that nothing private is given
    assert leaks(builder) == []


@pytest.mark.slow
def test_a_source_that_needs_a_login_makes_its_build_private(builder, index, tmp_path):
    filename, data = archive("extra", "1.0", {"x": SECRET})
    with Index() as web:
        web.files[filename], answer = data, web.answer
        web.answer = lambda h: answer(h) if h.headers["Authorization"] else (401, {}, b"")
        source = {"url": f"{web.root}files/{filename}", "sha256": hashlib.sha256(data).hexdigest()}
        recipes = files.make_dirs(builder.home / "recipes")
        for name, recipe in {
            "first": {"sources": [source | {"folder": "v"}]},
            "second": {"sources": [source | {"folder": "v"}]},
            "token": {"environment": {"TOKEN": SECRET}, "private": True},
        }.items():
            files.write(recipes / f"{name}.toml", tomli_w.dumps(recipe))
            index.add(sdist(name))
        builder.configure(recipes=["recipes"])
        files.write(tmp_path / "netrc", "machine 127.0.0.1 login me password hunter2")
        builder.build("first", env={"NETRC": str(tmp_path / "netrc")})
        builder.build("second", "token")  # with no login, since the cache has the file
    assert leaks(builder) == []
    assert [one.private for one in builder.store.wheels.all()] == [True] * 3
    assert not [path for path in builder.data.glob("logs/*/*/*") if "hunter2" in path.read_text()]


def test_whether_a_repository_needs_a_login(services, tmp_path):
    with GitServer(tmp_path / "git") as git:
        (open_url, commit), (closed_url, _) = (
            git.commit("open", {"a": ""}),
            git.commit("closed", {"a": ""}),
        )
        answer = git.answer
        git.answer = lambda h: (
            (401, {"WWW-Authenticate": "Basic"}, b"") if "closed" in h.path else answer(h)
        )
        needs = services.sources.needs_login
        assert [needs(Download(git=url, commit=commit)) for url in (open_url, closed_url)] == [
            False,
            True,
        ]
