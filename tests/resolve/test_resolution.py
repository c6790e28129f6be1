import itertools
from datetime import UTC, datetime

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.errors import Refusal, UsageError
from builder.model.target import shipped_targets
from builder.resolve import metadata, releases, requirements
from builder.resolve.dependency import Dependency
from builder.resolve.provider import Provider, Unresolvable
from tests.support.packages import sdist, wheel

BOOKWORM = shipped_targets()["bookworm"]


@pytest.fixture
def resolve(services):
    upstream = services.index

    def run(*lines, **options):
        provider = Provider(
            upstream,
            BOOKWORM,
            lambda f: metadata.of_file(f, upstream),
            **options,
        )
        chosen = provider.resolve([Dependency.of(Requirement(line), ("line",)) for line in lines])
        return [one.file.filename if one.file else f"Debian's {one.name}" for one in chosen]

    return run


@pytest.mark.parametrize(
    ("specifier", "version"),
    [
        ("", "1.1"),
        ("==1.2", "1.2"),
        (">=2.0a1", "2.0rc1"),
        (">1.5", "2.0rc1"),
        ("==1.3", "1.3"),
        ("==1", "1.0"),
    ],
)
def test_yanks_and_pre_releases_follow_pip(services, index, specifier, version):
    for one, fields in {
        "1.0": {},
        "1.1": {},
        "1.2": {"yanked": True},
        "1.3": {"requires_python": ">=3.12"},
        "2.0rc1": {},
    }.items():
        index.add(sdist("a", one), **fields)
    project = services.index.project("a")
    assert str(releases.choose(project, SpecifierSet(specifier), BOOKWORM)) == version


def test_a_mistyped_version_lists_the_nearest(services, index):
    for minor in range(30):
        index.add(sdist("a", f"1.{minor}"))
    with pytest.raises(Refusal, match=r"nearest versions are 1\.10, 1\.11, 1\.12, 1\.13"):
        releases.choose(services.index.project("a"), SpecifierSet("==1.12.7"), BOOKWORM)


def test_specs_as_people_type_them():
    assert str(releases.parse_spec(" RPi.GPIO[x] == 0.7.1")) == "rpi-gpio[x]==0.7.1"
    for slip in ("flexgen=0.1.2", "flexgen@0.1.2", "flexgen 0.1.2"):
        with pytest.raises(UsageError) as caught:
            releases.parse_spec(slip)
        assert "flexgen==0.1.2" in caught.value.remedy


def test_the_version_is_chosen_before_the_kind_of_file(index, resolve):
    index.add(wheel("a", "0.1"))
    index.add(sdist("a", "2.0"))
    index.add(wheel("a", "3.0", tag="cp311-cp311-manylinux2014_x86_64"))
    for tag in (
        "py3-none-any",
        "cp38-abi3-manylinux_2_17_armv7l",
        "cp311-cp311-manylinux_2_39_armv7l",
    ):
        index.add(wheel("b", tag=tag))
    assert resolve("a", "b") == ["a-2.0.tar.gz", "b-1.0-cp38-abi3-manylinux_2_17_armv7l.whl"]


def test_the_date_applies_file_by_file(index, resolve):
    index.add(sdist("a", "1.0"), "2020-01-01T00:00:00Z")
    index.add(wheel("a", "1.0"), "2024-01-01T00:00:00Z")
    index.add(wheel("a", "2.0"), "2024-01-01T00:00:00Z")
    assert resolve("a", as_of=datetime(2022, 1, 1, tzinfo=UTC)) == ["a-1.0.tar.gz"]


def test_backtracking_extras_and_the_targets_markers(index, resolve):
    index.add(wheel("a", "2.0", requires=["c>=2"]))
    requires = [
        "d; extra == 'Fast'",
        "x; platform_machine == 'x86_64'",
        "c; python_version == '3.11'",
    ]
    index.add(wheel("a", "1.0", requires=requires))
    index.add(wheel("b", requires=["c<2"]))
    for name, version in (("c", "1.0"), ("c", "2.0"), ("d", "1.0")):
        index.add(wheel(name, version))
    assert [name[:5] for name in resolve("a[fast]", "b")] == ["a-1.0", "b-1.0", "c-1.0", "d-1.0"]
    with pytest.raises(Unresolvable, match=r"line -> a 2\.0 -> c>=2") as caught:
        resolve("a==2", "b")
    assert "line -> b 1.0 -> c<2" in caught.value.reason


def test_debian_stands_in_only_where_no_wheel_will_do(index, resolve):
    index.add(sdist("cmake", "3.20"), "2020-01-01T00:00:00Z")
    index.add(wheel("cmake", "3.31"), "2025-01-01T00:00:00Z")
    options = {
        "from_debian": {"cmake": lambda: Version("3.25")},
        "as_of": datetime(2022, 1, 1, tzinfo=UTC),
    }
    assert resolve("cmake", **options) == ["Debian's cmake"]
    assert resolve("cmake>=3.26", **options) == ["cmake-3.31-py3-none-any.whl"]


def test_pins_bind_what_the_other_requirements_need(index, resolve):
    index.add(wheel("pinned", requires=["free", "more; extra == 'x'"]))
    index.add(wheel("pinned", "2.0"))
    index.add(wheel("free", requires=["pinned[x]"]))
    index.add(wheel("free", "2.0", requires=["pinned>=2"]))
    index.add(wheel("more"))
    chosen = [name.partition("-py3")[0] for name in resolve("pinned==1.0")]
    assert chosen == ["free-1.0", "more-1.0", "pinned-1.0"]
    with pytest.raises(Unresolvable, match=r"line -> pinned==1\.0; line -> free 2\.0 -> pinned>=2"):
        resolve("pinned==1.0", "free==2.0")


def test_the_work_on_pins_grows_with_their_number(index, resolve, monkeypatch):
    calls, original = [], Provider.is_satisfied_by
    monkeypatch.setattr(Provider, "is_satisfied_by", lambda *a: calls.append(a) or original(*a))
    for number in range(60):
        index.add(wheel(f"p{number}", requires=[f"p{number // 2}"]))
    assert len(resolve(*(f"p{number}==1.0" for number in range(60)))) == 60
    assert len(calls) <= 2 * 60


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("", "a-1.0 b-1.0"),
        ("--pre", "a-2.0rc1 b-2.0rc1"),
        ("--all-releases=:all:\n--only-final B\n--no-require-hashes", "a-2.0rc1 b-1.0"),
        ("--all-releases a,b\n--all-releases :none:", "a-1.0 b-1.0"),
    ],
)
def test_pips_options_on_pre_releases(index, resolve, tmp_path, options, chosen):
    for name, version in itertools.product("ab", ("1.0", "2.0rc1")):
        index.add(sdist(name, version))
    (tmp_path / "r.txt").write_text(options)
    policy = requirements.read(tmp_path / "r.txt").prereleases
    assert " ".join(resolve("a", "b", prereleases=policy)).replace(".tar.gz", "") == chosen
    policy.set("a", allowed=False)
    with pytest.raises(Unresolvable, match="--only-final"):
        resolve("a>=2.0rc1", prereleases=policy)
