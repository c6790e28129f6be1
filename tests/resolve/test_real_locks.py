"""Locks that uv and Poetry make here, against two indexes on loopback."""

import hashlib
import re

import pytest

from builder import files
from builder.errors import UsageError
from builder.model.target import shipped_targets
from builder.resolve import requirements
from tests.support import tools
from tests.support.packages import sdist, wheel
from tests.support.running import no_docker
from tests.support.upstream import Index

UV = """
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["blinka", "ours", "member", "win; os_name == 'nt'", "late; python_version > '3.11'"]
optional-dependencies = {{ old = ["fork<2"], new = ["fork>=2"] }}
[dependency-groups]
dev = ["app[old]", {{ include-group = "tools" }}]
tools = ["checker"]
[tool.uv]
exclude-dependencies = ["rpi-gpio"]
override-dependencies = ["strict==2.0"]
conflicts = [[{{ extra = "old" }}, {{ extra = "new" }}], [{{ group = "dev" }}, {{ extra = "new" }}]]
workspace.members = ["members/*"]
dependency-groups.tools.requires-python = ">=3.12"
sources = {{ ours = {{ index = "own" }}, member = {{ workspace = true }} }}
index = [{{ name = "own", url = "{own}", explicit = true }}, {{ url = "{upstream}", default = true }}]
"""
MEMBER = """
[project]
name = "member"
version = "1"
dependencies = ["leaf"]
[tool.uv]
package = false
"""
POETRY = """
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["ours", "win; os_name == 'nt'", "late; python_version > '3.11'"]
optional-dependencies = {{ old = ["fork<2; extra != 'new'"], new = ["fork>=2; extra != 'old'"] }}
[dependency-groups]
dev = ["checker"]
[tool.poetry]
package-mode = false
dependencies.ours.source = "own"
source = [{{ name = "main", url = "{upstream}" }}, {{ name = "own", url = "{own}", priority = "explicit" }}]
"""


@pytest.fixture
def lock(builder, index, tmp_path):
    """Locks a project with a tool, and gives the path of the lock."""
    builder.configure(cache_dir=str(tmp_path / "cache"), upstream_attempts=1)
    builder.env |= no_docker()
    index.add(wheel("blinka", requires=["rpi-gpio", "strict<2"]))
    for name in ("checker", "fork", "late", "leaf", "ours", "rpi-gpio", "strict", "win"):
        index.add(wheel(name))
        index.add(wheel(name, "2.0"))
    with Index() as own:
        own.add(wheel("ours", requires=["leaf"]))

        def make(tool, text=None):
            text = (text or {"uv": UV, "poetry": POETRY}[tool]).format(
                own=own.url, upstream=index.url
            )
            files.write(builder.home / "pyproject.toml", text)
            files.write(builder.home / "members/member/pyproject.toml", MEMBER)
            tools.run(tool, "lock", cwd=builder.home)
            index.requests.clear()
            return builder.home / f"{tool}.lock"

        yield make


@pytest.mark.parametrize(
    ("tool", "ours", "theirs"),
    [
        ("uv", "", ""),
        ("uv", "--no-default-groups", "--no-default-groups"),
        ("uv", "--no-default-groups --extra new", "--no-default-groups --extra new"),
        pytest.param("poetry", "", "", marks=pytest.mark.slow),
        pytest.param(
            "poetry", "--extra old --group dev", "-E old --with dev", marks=pytest.mark.slow
        ),
    ],
)
def test_the_selection_is_the_tools_own_export(builder, index, lock, tool, ours, theirs):
    path = lock(tool)
    options = ["--frozen", "--no-emit-local"] if tool == "uv" else ["--without-urls"]
    tools.run(tool, "export", *options, *theirs.split(), "-o", "export.txt", cwd=builder.home)
    exported = requirements.read(builder.home / "export.txt").lines
    targets = ("--target", "bookworm", "--target", "trixie")
    steps = builder.json("build", "-r", path, "--with-deps", "--dry-run", *targets, *ours.split())
    assert {(step["target"], f"{step['name']}=={step['version']}") for step in steps} == {
        (name, f"{line.requirement.name}{line.requirement.specifier}")
        for name in targets[1::2]
        for line in exported
        if line.applies_to(shipped_targets()[name])
    }
    assert not [path for path in index.paths() if "ours" in path]


BY_MACHINE = """
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["ours"]
[tool.uv]
sources.ours = {{ index = "own", marker = "{marker}" }}
index = [{{ name = "own", url = "{own}", explicit = true }}, {{ url = "{upstream}", default = true }}]
"""


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("platform_machine == 'armv7l'", ["bookworm", "trixie"]),
        ("platform_machine != 'armv7l'", []),
        ("python_version < '3.12'", ["bookworm"]),
    ],
)
def test_a_lock_can_have_one_name_from_two_sources(builder, lock, marker, expected):
    path = lock("uv", BY_MACHINE.replace("{marker}", marker))
    steps = builder.json("build", "-r", path, "--dry-run", "--target=bookworm", "--target=trixie")
    assert [one["action"] for one in steps if one["name"] == "ours"] == ["download"] * 2
    assert [
        one["target"] for one in steps if one["name"] == "leaf"
    ] == expected  # only ours needs it


@pytest.mark.slow
def test_a_poetry_lock_can_have_one_name_from_two_sources(builder, lock):
    text = POETRY.replace('["ours", "win', '["win').replace(
        'dependencies.ours.source = "own"',
        """group.pi.dependencies.ours = [
            {{ version = "1.0", source = "own", markers = "platform_machine == 'armv7l'" }},
            {{ version = "2.0", source = "main", markers = "platform_machine != 'armv7l'" }},
        ]""",
    )
    steps = builder.json("build", "-r", lock("poetry", text), "--group", "pi", "--dry-run")
    versions = {one["name"]: one["version"] for one in steps}
    assert versions == {"ours": "1.0", "leaf": "2.0", "late": "2.0"}


def test_extras_that_conflict_are_refused(builder, lock):
    said = builder("build", "-r", lock("uv"), "--extra", "new", "--dry-run", status=2).stderr
    assert "are incompatible" in said


@pytest.mark.parametrize(
    ("name", "old", "new", "is_stale"),
    [
        ("pyproject.toml", '"blinka",', '"blinka", "leaf",', True),
        ("pyproject.toml", '"blinka",', "", True),
        ("pyproject.toml", '"blinka",', '"blinka>1",', True),
        ("pyproject.toml", '"blinka",', '"blinka[more]",', True),
        ("pyproject.toml", "> '3.11'", "> '3.12'", True),
        ("pyproject.toml", '"checker"', '"checker", "leaf"', True),
        ("pyproject.toml", '"fork<2"', '"fork<2", "leaf"', True),
        ("pyproject.toml", "strict==2.0", "strict==1.0", True),
        ("pyproject.toml", '["rpi-gpio"]', "[]", True),
        ("pyproject.toml", "sources = {", 'sources = { blinka.index = "own",', True),
        ("pyproject.toml", 'ours = { index = "own" },', "", True),
        ("pyproject.toml", '/", explicit', '/moved/", explicit', True),
        ("pyproject.toml", '= ">=3.11"', '= ">=3.12"', True),
        ("members/member/pyproject.toml", '["leaf"]', '["leaf", "late"]', True),
        ("pyproject.toml", '"blinka", "ours"', '"ours", "Blinka"', False),
        ("pyproject.toml", "python_version > '3.11'", "python_version>='3.12'", False),
        ("pyproject.toml", 'version = "1"', 'version = "2"\ndescription = "new"', False),
    ],
)
def test_a_uv_lock_is_stale_once_a_requirement_changes(lock, name, old, new, is_stale):
    path = lock("uv")
    changed = path.parent / name
    assert old in changed.read_text()
    changed.write_text(changed.read_text().replace(old, new))
    if is_stale:
        with pytest.raises(UsageError, match=f"out of date: {re.escape(str(changed))}") as caught:
            requirements.read(path)
        assert "`uv lock`" in caught.value.remedy
    else:
        assert requirements.read(path).lines


@pytest.mark.slow
def test_a_poetry_lock_is_stale_once_a_requirement_changes(builder, lock):
    path = lock("poetry")
    changed = path.with_name("pyproject.toml")
    changed.write_text(changed.read_text().replace('["ours",', '["ours", "leaf",'))
    assert "`poetry lock`" in builder("build", "-r", path, "--dry-run", status=2).stderr


@pytest.mark.slow
@pytest.mark.extended
def test_what_a_lock_excludes_or_overrides_is_never_built_or_shipped(builder, index):
    blinka = sdist("blinka", requires=["rpi-gpio", "strict<2"])
    for package in (blinka, sdist("rpi-gpio"), sdist("strict"), wheel("strict", "2.0")):
        index.add(package)
    text = 'lock-version = "1.0"\ncreated-by = "uv"\n'
    for name, version, kind, filename in (
        ("blinka", "1.0", "[packages.sdist]", blinka[0]),
        ("strict", "2.0", "[[packages.wheels]]", "strict-2.0-py3-none-any.whl"),
    ):
        data = index.files[filename]
        text += f'[[packages]]\nname = "{name}"\nversion = "{version}"\n{kind}\n'
        text += f'url = "{index.root}files/{filename}"\nhashes.sha256 = "{hashlib.sha256(data).hexdigest()}"\n'
    files.write(builder.home / "pylock.toml", text)
    results = builder.build("-r", "pylock.toml", "--with-deps", "-w", "house")
    assert {name: one["version"] for name, one in results.items()} == {
        "blinka": "1.0",
        "strict": "2.0",
    }
    assert "--no-deps" in (builder.home / "house/requirements.txt").read_text()
