"""What a release of builder stores and offers, and the checks that today's code still honours it.

`make compatibility` runs these against each release itself. The tests run them against a small
data directory that a release once wrote.
"""

import itertools
import re

import httpx

from builder import files
from tests.support.packages import c_sdist, extension, sdist, wheel
from tests.support.published import listed
from tests.support.running import PROJECT, no_docker
from tests.support.upstream import JSON

TARGET = "bookworm"
# Its wheel shows each flag that its compilers were given, and takes nothing from a header or libc.
COMPILED = PROJECT / "tests/compatibility/sample-1.0.tar.gz"
FOREIGN = extension("repaired", "return PyLong_FromLong(ffi_type_sint.size);", "#include <ffi.h>")
PACKAGES = (
    sdist("pure", requires=["helper"]),
    wheel("helper"),
    c_sdist("compiled", extension("compiled")),
    c_sdist("repaired", FOREIGN, ["-lffi"]),
    sdist("yanked"),
    sdist("tool"),
    sdist("tooled", code="import tool", build=["tool"]),
    sdist("broken", code="sys.exit('no')"),
)
BUILT = ("pure", "compiled", "repaired", "yanked", "tool", "tooled")
WHEELHOUSE = ("-r", "r.txt", "--with-deps", "-w", "house")
# Each of these prints JSON, and starts no container.
COMMANDS = (
    "build pure==1.0",
    "build nothing",
    "build -r r.txt --with-deps",
    "build -r r.txt --with-deps --dry-run",
    "explain broken",
    "explain repaired",
    "status",
)
ROUTES = (
    "",
    "bookworm/simple/",
    "bookworm/simple/pure/",
    "bookworm/simple/pure/pure-1.0-py3-none-any.whl",
    "bookworm/simple/pure/pure-1.0-py3-none-any.whl.metadata",
    "bookworm/simple/pure/pure-1.0-py3-none-any.whl.record.json",
    "bookworm/simple/yanked/",
    "builds/1.html",
    "format.json",
    "health",
    "logs/1.txt",
    "metrics",
    "project/pure/",
    "project/repaired/json",
    "projects.json",
)


def stock(index, packages=PACKAGES):
    for package in packages:
        index.add(package, "2024-01-01T00:00:00Z")


def populate(builder):
    """Leave one of each kind of thing in a data directory."""
    builder.build(*BUILT, "broken", status=1)
    builder("yank", "yanked", "--reason", "a reason")
    for text in ("first", "second"):  # a local sdist, and then a build tag
        builder.build(sdist("local", code=f"files['note.txt'] = {text!r}"))
    (builder.home / "r.txt").write_text("pure\nrepaired\n")
    builder.build(*WHEELHOUSE)


def shape(value, path):
    """Every path into a JSON value, with the type at its end."""
    if isinstance(value, dict):
        return {path}.union(*(shape(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(shape(item, f"{path}[]") for item in value))
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return {path} if value is None else {path, f"{path}: {kind}"}


def interface(builder):
    """The flags, JSON keys, routes and metrics that a builder offers, a line each."""
    found = set()
    for command in re.findall(r"(?m)^    ([a-z]+)\b", builder("--help").stdout):
        options = builder(command, "--help").stdout.partition("\noptions:")[2]
        found |= {f"{command} {flag}" for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", options)}
    for command in COMMANDS:
        found |= shape(builder.json(*command.split(), status=None), f"{command} --json")
    url = builder.serve("serve")
    for route, accept in itertools.product(ROUTES, ("text/html", JSON)):
        reply = httpx.get(url + route, headers={"Accept": accept})
        kind = reply.headers["Content-Type"].partition(";")[0]
        found.add(f"GET /{route}: {reply.status_code} {kind}")
        if kind.endswith("json"):
            found |= shape(reply.json(), f"GET /{route}")
    metrics = httpx.get(url + "metrics").text
    found |= set(re.findall(r"(?m)^# TYPE .*", metrics))
    builder.processes[-1].terminate()
    builder.processes.pop().wait()
    return found


def stored_wheels(builder):
    """The hash of each wheel and record in a data directory."""
    paths = builder.data.glob("wheels/*/*/*.whl*")
    return {str(path.relative_to(builder.data)): files.sha256(path) for path in paths}


def assert_nothing_private_is_offered(builder):
    """The first command takes the local sdists and their wheels out of the index, and says so."""
    index, kept = builder.data / "index", sorted(builder.data.glob("inputs/*/*"))
    before = [path for path in index.rglob("*") if path.is_file()]
    said = builder("status").stderr
    gone = [str(path.relative_to(index)) for path in before if not path.exists()]
    assert len([place for place in gone if place.startswith("inputs/")]) == 3
    assert [
        one for one in gone if one.endswith(".whl") or "inputs/" in one if one not in said
    ] == []
    assert "the sdist of local 1.0" in (builder.data / "exposed.txt").read_text()
    assert builder("status").stderr == ""
    pages = (path for path in index.rglob("*") if path.suffix in (".html", ".json", ".xml", ".txt"))
    assert [path for path in pages if re.search(r'\blocal[- "]', path.read_text())] == []
    assert not list(index.rglob("local*"))
    assert all((builder.data / "private" / place).exists() for place in gone)
    assert sorted(builder.data.glob("inputs/*/*")) == kept


def assert_honoured(builder, promised):
    """Today's builder opens, checks, serves and reuses what `populate` left, with no Docker."""
    before = stored_wheels(builder)
    builder.env |= no_docker()
    assert_nothing_private_is_offered(builder)
    assert builder.json("check") == []
    assert sorted(set(promised) - interface(builder)) == []
    results = builder.build(*(f"{name}==1.0" for name in BUILT))
    assert all(result["reused"] for result in results.values())
    assert "yanked" in results["yanked"]["warnings"][-1]
    assert results["repaired"]["apt_runtime"] == ["libffi8"]
    assert [file["yanked"] for file in listed(builder, "yanked", "index", TARGET)] == ["a reason"]
    assert [file["filename"] for file in listed(builder, "local", "private", TARGET)] == [
        "local-1.0-py3-none-any.whl",
        "local-1.0-1-py3-none-any.whl",
    ]
    assert builder.json("explain", "broken")["status"] == "failed"
    assert builder.json("check") == []
    assert stored_wheels(builder) == before
    del builder.env["DOCKER_HOST"]


def assert_wheelhouse_is_taken_over(builder):
    before, house = stored_wheels(builder), set((builder.home / "house").iterdir())
    builder.build(*WHEELHOUSE)  # its downloaded wheels have yet to be imported
    assert set((builder.home / "house").iterdir()) > house
    assert stored_wheels(builder) == before
