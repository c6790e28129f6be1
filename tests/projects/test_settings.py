"""What a project's pyproject.toml says about its build. No container runs."""

import shlex
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder import files
from builder.diagnose.authors import for_its_author
from builder.errors import UsageError
from builder.model import Limits, Verdict
from builder.projects import shell_text
from builder.projects.ci_commands import take_apart
from builder.projects.project_folder import ProjectFolder
from builder.projects.project_settings import ProjectSettings
from tests.support.targets import BOOKWORM, TRIXIE

DEBIAN = SimpleNamespace(
    archive=lambda _: SimpleNamespace(versions=lambda names: {"g++", "libffi-dev"} & {*names}),
    contents=lambda _: SimpleNamespace(
        find=lambda _, name: [("libssl-dev", "")] * (name == "openssl-devel")
    ),
)


def folder_at(path):
    """All that is there, but for what stands for a file that git ignores."""
    names = {str(one.relative_to(path)) for one in path.rglob("*") if "secret" not in one.name}
    return ProjectFolder(path, frozenset(names))


@pytest.fixture
def read(tmp_path):
    def settings(text, target=TRIXIE, paths=(), is_cloned=False):
        """The settings, and what is left out."""
        tables, folder = tomllib.loads(text), folder_at(tmp_path)
        stated = ProjectSettings(
            tables, folder, "/tmp/checkout", "key", is_cloned, Limits(), DEBIAN
        )
        return stated.for_target(target, "app", "1.0", frozenset(paths)), list(stated.left_out)

    return settings


def inner(command):
    return shlex.split(command)[-1]


UNCLEAR = "what it installs cannot be told from the rest"


@pytest.mark.parametrize(
    ("command", "left", "system", "pip", "obstacle"),
    [
        ("yum -y update && yum install -y libffi-devel", "", ["libffi-devel"], [], None),
        ("dnf install a || apk add b || sudo apt-get -o X=1 install c", "", ["a", "c"], [], None),
        ("set -e\nif command -v apt; then\n apt install a \\\n b\nfi", "", ["a", "b"], [], None),
        ("apt install a >/dev/null 2>&1 && echo 1 >made", "echo 1 >made", ["a"], [], None),
        ("X= python -m pip install 'a>=1' -U; make  'a b'", "make 'a b'", [], [["a>=1", "-U"]], None),
        ("curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y", "", [], [], None),
        ("rustup show && . $HOME/.cargo/env", "", [], [], None),
        ("rustup default nightly", "", [], [], "it runs rustup"),
        ("yum groupinstall Tools", "", [], [], "it runs yum groupinstall"),
        ("apt install a; wget https://example.org/x && tar xf x", "", ["a"], [], "it runs wget"),
        ("cd lib && make install", "", [], [], "it runs make install"),
        ("if command -v yum; then yum install a; ./gen; fi", "", ["a"], [], UNCLEAR),
        ('if [ "$(uname -m)" != armv7l ]; then pip install mkl; fi', "", [], [], UNCLEAR),
        ('echo "pip install a" | cat # pip install b', None, [], [], None),
    ],
)  # fmt: skip
def test_a_command_is_taken_apart(tmp_path, command, left, system, pip, obstacle):
    step = take_apart(command, folder_at(tmp_path))
    assert (step.system_packages, step.pip_commands, step.obstacle) == (system, pip, obstacle)
    assert step.command == (command if left is None else left)


@given(st.lists(st.sampled_from(["apt install", "pip install", "if", *" '\"\\\n;|&(a#>"])))
def test_no_command_that_is_left_starts_by_installing(words):
    step = take_apart("".join(words), ProjectFolder(Path(), frozenset()))
    assert not step.command.startswith(("apt install ", "pip install "))


@given(st.lists(st.sampled_from(["'$A '", '"$A\\$A\\n"', "\\$", "${A}", "$B/", "-", '""', "\\ "])))
def test_a_value_is_what_the_shell_makes_of_it(pieces):
    word, variables = "".join(pieces), {"A": "a 1"}
    said = subprocess.check_output(["sh", "-c", f'X={word}; printf %s "$X"'], env=variables)
    ((_, written),) = shell_text.assignments(f"X={word}")
    assert shell_text.expanded(written, variables) == said.decode()


def test_linux_and_the_overrides_that_select_the_build_are_followed(read):
    text = """
        [tool.cibuildwheel]
        environment = { A = "everywhere" }
        config-settings = "a=1 b=2 b=3"
        before-all = "false"
        [tool.cibuildwheel.macos]
        environment = { A = "mac" }
        [tool.cibuildwheel.linux]
        environment = 'A=linux PATH="$HOME/bin:$PATH" HERE=$(pwd)/x CORES=$(nproc --all) PIP_PRE=1'
        before-all = ["yum install -y gcc-c++ openssl-devel epel-release nobody-devel", "./gen {package}"]
        repair-wheel-command = "mine {wheel}"
        [[tool.cibuildwheel.overrides]]
        select = "cp3{13,14}-*linux_armv7l"
        inherit = { environment = "append", config-settings = "append" }
        config-settings = { a = "4" }
        environment = { B = "${A}-arm" }
        [[tool.cibuildwheel.overrides]]
        select = ["*-musllinux*", "*x86_64"]
        before-all = "false"
    """
    own, left_out = read(text)
    environment = dict(own.recipe.environment)
    assert environment.pop("PATH").startswith("/tmp/build/home/bin:/tmp/build/bin:")
    assert environment == {
        "A": "linux",
        "B": "linux-arm",
        "HERE": "/tmp/build/src/app/x",
        "CIBUILDWHEEL": "1",
    }
    assert own.recipe.config_settings == {"a": ("4",), "b": ("2", "3")}
    assert own.recipe.apt == ("g++", "libssl-dev")
    assert [*map(inner, own.recipe.before_build)] == ["./gen /tmp/build/src/app"]
    assert left_out == [
        "repair-wheel-command",
        "CORES in environment",
        "PIP_PRE in environment",
        "the package nobody-devel, which Debian lacks",
    ]
    assert "B" not in read(text, BOOKWORM)[0].recipe.environment


def test_a_script_is_supplied_unless_it_downloads(read, tmp_path):
    files.write(tmp_path / "ci/gen.sh", "# needs no curl\npython helper.py secret.sh\n")
    files.write(tmp_path / "secret.sh", "TOKEN=1")
    files.write(tmp_path / "ci/helper.py", "print()")
    files.write(tmp_path / "get.sh", "apt-get install libffi-dev\ncurl example.org\n")
    text = '[tool.cibuildwheel]\nbefore-all = "sh get.sh"\nbefore-build = "{project}/ci/gen.sh"'
    own, left_out = read(text, paths=["ci/helper.py"])
    assert [patch.split()[2] for patch in own.recipe.patches] == ["a/ci/gen.sh"]
    assert (own.recipe.apt, len(own.recipe.before_build)) == (("libffi-dev",), 1)
    assert left_out == ["before-all, as get.sh installs or downloads software"]


TESTED = """
    [dependency-groups]
    test = ["hypothesis"]
    [project.optional-dependencies]
    yaml = ["pyyaml"]
    [tool.cibuildwheel]
    test-command = "pytest {project}/tests"
    test-requires = "pytest>=8 -r {package}/r.txt"
    before-test = "pip install rich && pip install --target vendor six"
    test-groups = ["test"]
    test-extras = "fast,yaml"
    test-sources = ["tests"]
    test-environment = { CI = "1 2" }
    test-skip = "cp311-*"
"""


def test_the_test_keys_make_one_command(read, tmp_path):
    files.write(tmp_path / "r.txt", "\ufeffmock --hash=sha256:00  # ours\r\n${HOME}\r\n-r r.txt")
    own, left_out = read(TESTED)
    assert own.tests.requires == ("pytest>=8", "mock", "rich", "hypothesis", "pyyaml")
    assert own.tests.extras == ("fast",)
    assert left_out == [
        f"pip install {one}" for one in ("${HOME}", "-r r.txt", "--target vendor six")
    ]
    assert inner(own.tests.command).splitlines() == [
        "export CIBUILDWHEEL=1 'CI=1 2';",
        "(cd /tmp/checkout && cp -a --parents tests /tmp/work) || exit",
        "pytest /tmp/checkout/tests",
    ]
    assert read(TESTED, BOOKWORM)[0].tests.command is None


def test_builders_own_table_comes_last(read):
    text = """
        [tool.cibuildwheel]
        environment = { A = "1", B = "1" }
        test-command = "theirs"
        test-requires = "torch"
        [tool.builder]
        environment = { A = "2" }
        test-command = "pytest {project}"
        limits = { time = "1m" }
        [[tool.builder.recipe]]
        suites = ["bookworm"]
        apt = ["ed"]
    """
    own, _ = read(text)
    assert (own.recipe.environment, own.recipe.apt) == (
        {"A": "2", "B": "1", "CIBUILDWHEEL": "1"},
        (),
    )
    assert (own.tests.command, own.tests.requires) == ("pytest /tmp/checkout", ())
    assert (own.limits.time, read(text, BOOKWORM)[0].recipe.apt) == (60, ("ed",))
    alone = text.replace("[tool.builder]", "[tool.builder]\ncibuildwheel = false")
    assert read(alone)[0].recipe.environment == {"A": "2"}


def test_a_project_has_no_say_over_the_host(read, tmp_path):
    source = f'{{ url = "https://example.org/x", sha256 = "{"0" * 64}" }}'
    own, _ = read(f"[tool.builder]\nlimits.time = 1\nsources = [{source}]", is_cloned=True)
    assert own.limits == Limits() and own.recipe.sources[0].from_sdist
    files.write(tmp_path / "secret", "TOKEN=1")
    with pytest.raises(UsageError, match="not one of the project's files"):
        read('[tool.builder]\npatch_files = ["secret"]')


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tool.builder]\napts = []", "did you mean apt"),
        ("[tool]\nbuilder = 1", "must be a table"),
        ("[tool.cibuildwheel]\nenvironment = 1", "Cannot read"),
        ("[tool.cibuildwheel]\nbefore-all = [1]", "Cannot read"),
        ("[[tool.cibuildwheel.overrides]]\nenvironment = {}", "select"),
        ('[tool.cibuildwheel]\ntest-command = "x"\ntest-groups = ["none"]', "none"),
    ],
)
def test_a_bad_table_is_named(read, text, said):
    with pytest.raises(UsageError, match=said):
        read(text)


@pytest.mark.parametrize(
    ("cause", "remedy", "start"),
    [
        ("missing-source-file", "Tell the project's maintainers, or so.", "If that file is yours"),
        ("compile-error", "Use a newer release, or patch it.", "Fix that in your project. `"),
        ("timeout", "Raise it in a recipe.", "Raise it under [tool.builder]. `builder shell`"),
    ],
)
def test_an_author_gets_advice_for_an_author(cause, remedy, start):
    verdict = Verdict(status="failed", cause=cause, remedy=remedy)
    assert for_its_author(verdict).remedy.startswith(start)
