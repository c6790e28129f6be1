import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.index.serving.clients import client_of
from builder.index.serving.responses import JSON
from builder.model import shipped_targets
from tests.support.agents import agent
from tests.support.packages import sdist, wheel
from tests.support.published import publish
from tests.support.running import eventually


@pytest.mark.parametrize(
    ("header", "targets"),
    [
        (agent(), ["trixie"]),
        (agent("bookworm", python="3.11.2", name="Raspbian GNU/Linux"), ["bookworm"]),
        (agent(cpu="armv8l"), ["trixie"]),
        (agent(cpu="aarch64"), ["trixie-arm64", "trixie"]),  # its system may have 32 bits
        (agent("bullseye", "aarch64", "3.9.2"), ["bullseye"]),
        (agent(cpu="armv6l"), []),
        (agent(cpu="x86_64"), []),
        (agent(python="3.12.1"), []),
        (agent(None, name="Alpine Linux", libc=None), []),
    ],
)
def test_a_board_gets_the_targets_that_fit(header, targets):
    assert [one.name for one in client_of(header).choose(shipped_targets().values())] == targets


VALUES = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner))


@given(VALUES, VALUES, VALUES, st.text())
def test_any_header_is_read_as_a_few_plain_words(name, cpu, python, noise):
    assert client_of(f"curl/{noise}") is None
    if client := client_of(agent(name=name, cpu=cpu, python=python)):
        assert len(str(client)) < 90 and not set(str(client)) & set('<>&"\x1b\n')


def test_one_address_serves_each_board_and_the_operator_sees_them(services, builder, index):
    for target, tag in (("trixie", "linux_armv7l"), ("trixie-arm64", "linux_aarch64")):
        publish(services, wheel("a", tag=f"cp313-cp313-{tag}"), target)
    publish(services, "secret", source=sdist("secret"), private=True)
    for name in ("a", "missing"):
        index.add(sdist(name))
    builder.configure(serve={"login": "pi:x"})
    url = builder.serve("serve", "--list-upstream")

    def get(path, **system):
        headers = {"User-Agent": agent(**system), "Accept": JSON}
        return httpx.get(url + path, headers=headers, auth=("pi", "x"), follow_redirects=True)

    def listed(**system):
        return [
            one["filename"].rpartition("-")[2] for one in get("simple/A", **system).json()["files"]
        ]

    assert listed() == ["1.0.tar.gz", "linux_armv7l.whl"]
    assert listed(cpu="aarch64") == ["1.0.tar.gz", "linux_aarch64.whl", "linux_armv7l.whl"]
    assert listed(cpu="armv6l") == ["1.0.tar.gz"]
    page = get("simple/a/")
    assert page.headers["Vary"] == "Accept, User-Agent"
    assert page.headers["ETag"] != get("simple/a/", cpu="armv6l").headers["ETag"]
    assert httpx.get(page.url.join(page.json()["files"][1]["url"])).content[:2] == b"PK"
    assert get("simple/").json()["projects"] == [{"name": "a"}]
    assert [get(f"simple/{name}/").status_code for name in ("secret", "typo")] == [404, 404]
    assert "/simple/secret/" not in index.paths()
    get("private/trixie/simple/secret/secret-1.0-py3-none-any.whl").raise_for_status()
    get("simple/missing/")

    boards = eventually(lambda: (b := builder.json("status")["boards"])["lacking"] and b)
    assert [one["name"] for one in boards["downloads"] + boards["lacking"]] == [
        "a",
        "secret",
        "missing",
    ]
    assert {"name": "Debian trixie, armv6l, Python 3.13", "target": "", "count": 2} in boards[
        "systems"
    ]
    home = eventually(lambda: "missing" in (text := httpx.get(url).text) and text)
    metrics = httpx.get(f"{url}metrics").text
    assert "fits no target" in home and 'builder_recent_lacking{project="missing"' in metrics
    assert "secret" not in home + metrics and "typo" not in home + metrics
    assert (
        b"127.0.0.1"
        not in str(list(map(tuple, builder.store.db.all("SELECT * FROM usage")))).encode()
    )
