from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from builder import files
from builder.errors import UsageError
from builder.model.target import shipped_targets
from builder.resolve import own_projects, requirements
from builder.resolve.lines import GitRevision, Selection

HASH, COMMIT = "sha256:" + "ab" * 32, "c" * 40
REGISTRY = 'source = { registry = "https://example.org/simple" }'
UV = f"""
version = 1
requires-python = ">=3.10"
[[package]]
name = "app"
version = "1"
source = {{ editable = "." }}
dependencies = [
    {{ name = "lib", extra = ["fast"] }},
    {{ name = "colorama", marker = "sys_platform == 'win32'" }},
    {{ name = "numpy", version = "1", {REGISTRY}, marker = "python_full_version < '3.12'" }},
    {{ name = "numpy", version = "2", {REGISTRY}, marker = "python_full_version >= '3.12'" }},
]
optional-dependencies = {{ all = [{{ name = "forked" }}, {{ name = "gpu" }}] }}
dev-dependencies = {{ dev = [{{ name = "pytest" }}], docs = [{{ name = "archive" }}] }}
[[package]]
name = "lib"
version = "1"
source = {{ directory = "lib" }}
optional-dependencies = {{ fast = [{{ name = "cffi" }}], slow = [{{ name = "colorama" }}] }}
[[package]]
name = "forked"
version = "1"
source = {{ git = "https://example.org/x?subdirectory=py&branch=main#{COMMIT}" }}
[[package]]
name = "archive"
version = "1"
source = {{ url = "https://example.org/archive-1.tar.gz" }}
sdist = {{ hash = "{HASH}" }}
""" + "".join(
    f'[[package]]\nname = "{name}"\nversion = "{version}"\n{REGISTRY}\n'
    f'sdist = {{ url = "https://example.org/{name}-{version}.tar.gz", hash = "{HASH}" }}\n'
    for name, version in map(
        str.split, ("cffi 1", "colorama 1", "gpu 1", "numpy 1", "numpy 2", "pytest 1")
    )
)
POETRY_PROJECT = """
[tool.poetry]
name = "app"
[tool.poetry.dependencies]
python = "^3.9"
Requests = { version = "^2", extras = ["socks"] }
numpy = [{ version = "^1", python = "<3.12" }, { version = "^2", python = ">=3.12" }]
colorama = { version = "*", platform = "win32" }
gpu = { version = "*", optional = true }
[tool.poetry.extras]
all = ["gpu"]
[tool.poetry.group.dev.dependencies]
pytest = "*"
"""
POETRY_PACKAGES = {
    "colorama 1": """groups = ["main", "dev"]\nmarkers = { main = 'sys_platform == "win32"' }""",
    "gpu 1": """groups = ["main"]\nmarkers = 'extra == "all"'""",
    "numpy 1": """groups = ["main"]\nmarkers = 'python_version < "3.12"'""",
    "numpy 2": """groups = ["main"]\nmarkers = 'python_version >= "3.12"'""",
    "pysocks 1": 'groups = ["main"]',
    "pytest 1": 'groups = ["dev"]\ndependencies = { colorama = "*" }',
    "requests 2": """groups = ["main"]
        extras = { socks = ["PySocks (>=1)"], other = ["gpu"] }
        dependencies.PySocks = { version = ">=1", optional = true, markers = 'extra == "socks"' }
        dependencies.gpu = { version = "*", optional = true }""",
}


def poetry_lock(version):
    packages = "".join(
        f'[[package]]\nname = "{release.split()[0]}"\nversion = "{release.split()[1]}"\n'
        f'files = [{{ file = "x", hash = "{HASH}" }}]\n{more}\n'
        for release, more in POETRY_PACKAGES.items()
    )
    end = f'[metadata]\nlock-version = "{version}"\npython-versions = "^3.10"\n'
    return f'{packages}[extras]\nall = ["gpu"]\n{end}'


def wanted(path, target="trixie", extras=(), groups=(), **options):
    """The releases and the own projects that a file asks for."""
    selection = Selection(frozenset(extras), frozenset(groups), **options)
    found, target = requirements.read(path, None, selection), shipped_targets()[target]
    found.check_selection(selection)
    for scope in found.scopes:
        scope.check(target)
    releases = {str(line.requirement) for line in found.lines if line.applies_to(target)}
    return releases, {one.name: one.place for one in found.projects if one.condition(target)}


def test_uv_lock(tmp_path):
    files.write(path := tmp_path / "uv.lock", UV)
    files.write(tmp_path / "pyproject.toml", "")
    own = {"app": tmp_path, "lib": tmp_path / "lib"}
    assert wanted(path) == ({"cffi==1", "numpy==2", "pytest==1"}, own)
    assert wanted(path, "bookworm", default_groups=False)[0] == {"cffi==1", "numpy==1"}
    releases, projects = wanted(path, extras=["all"])
    assert "gpu==1" in releases
    assert projects["forked"] == GitRevision("https://example.org/x", COMMIT, "py")
    assert requirements.read(path).lines[-1].hashes == {HASH}
    files.write(tmp_path / "pyproject.toml", "[tool.uv]\ndefault-groups = []")
    assert "pytest==1" not in wanted(path)[0]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"target": "bullseye"}, r"is for Python >=3\.10, and bullseye has 3\.9"),
        ({"groups": ["docs"]}, "archive comes from an address of its own"),
        ({"extras": ["al"]}, "has the extra al"),
    ],
)
def test_what_a_lock_cannot_give_is_refused(tmp_path, options, said):
    files.write(tmp_path / "uv.lock", UV)
    with pytest.raises(UsageError, match=said):
        wanted(tmp_path / "uv.lock", **options)


@pytest.mark.parametrize("version", ["2.0", "2.1"])
def test_poetry_lock(tmp_path, version):
    files.write(path := tmp_path / "poetry.lock", poetry_lock(version))
    files.write(tmp_path / "pyproject.toml", POETRY_PROJECT)
    main = {"requests==2", "pysocks==1", "numpy==2"}
    assert wanted(path) == (main, {"app": tmp_path})
    assert "numpy==1" in wanted(path, "bookworm")[0]
    more = {"gpu==1", "pytest==1", "colorama==1"}
    assert wanted(path, extras=["all"], groups=["dev"])[0] == main | more
    with pytest.raises(UsageError, match=r"is for Python \^3\.10"):
        wanted(path, "bullseye")


def test_the_extras_and_groups_of_a_pyproject(tmp_path):
    text = """
        [project]
        name = "app"
        dependencies = ["a"]
        optional-dependencies = { One = ["b"], all = ["app[one]", "c"], unused = ["x"] }
        [dependency-groups]
        test = ["d"]
        dev = [{ include-group = "test" }]
    """
    files.write(path := tmp_path / "pyproject.toml", text)
    assert wanted(path, extras=["all"], groups=["dev"])[0] == set("abcd")


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("Pipfile.lock", "{}", "pipenv requirements"),
        ("renamed", '{"_meta": {"pipfile-spec": 6}}', "pipenv requirements"),
        ("pdm.lock", "[metadata]", "pdm export"),
        ("environment.yml", "name: x", "pip freeze"),
        ("Cargo.lock", "[[package]]", "with its own tool"),
    ],
)
def test_other_formats_get_their_export_command(tmp_path, name, text, command):
    files.write(tmp_path / name, text)
    with pytest.raises(UsageError) as caught:
        requirements.read(tmp_path / name)
    assert command in caught.value.remedy


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([UV, poetry_lock("2.0"), poetry_lock("2.1")]), st.data())
def test_a_lock_that_lost_a_line_is_read_or_refused_by_name(tmp_path, text, data):
    lines = text.splitlines()
    del lines[data.draw(st.integers(0, len(lines) - 1))]
    files.write(path := tmp_path / "uv.lock", "\n".join(lines))
    files.write(tmp_path / "pyproject.toml", POETRY_PROJECT)
    try:
        assert all("==" in release for release in wanted(path)[0])
    except UsageError as error:
        assert str(path) in error.message


@pytest.mark.parametrize(
    ("text", "place", "name", "extras"),
    [
        (".", Path(), None, ""),
        ("./sub[A,b] ; os_name == 'posix'", Path("sub"), None, "ab"),
        ("./a;b", Path("a;b"), None, ""),
        ("./a[1]", Path("a[1]"), None, ""),
        ("./a[1][b]", Path("a[1]"), None, "b"),
        ("file:sub#egg=X[a]", Path("sub"), "x", "a"),
        ("git+https://h/x.git", GitRevision("https://h/x.git"), None, ""),
        ("git+ssh://git@h/x@feature/y", GitRevision("ssh://git@h/x", "feature/y"), None, ""),
        (
            "X[a] @ git+https://h/x@v1#subdirectory=p/",
            GitRevision("https://h/x", "v1", "p"),
            "x",
            "a",
        ),
    ],
)
def test_the_ways_to_name_a_project(tmp_path, text, place, name, extras):
    for folder in (".", "sub", "a", "a;b", "a[1]"):
        files.write(tmp_path / folder / "setup.py", "")
    assert own_projects.names_a_place(text)
    found = own_projects.parse(text, "here", [tmp_path])
    assert found.place == (tmp_path / place if isinstance(place, Path) else place)
    assert (found.name, found.extras) == (name, set(extras))


@pytest.mark.parametrize(
    "text", ["git+ext::sh x/", "git+https://h/x@--upload-pack=x", "git+https://h/x#subdirectory=.."]
)
def test_an_address_cannot_pass_for_an_option_or_leave_its_repository(text):
    with pytest.raises(UsageError):
        own_projects.parse(text, "here", [])
