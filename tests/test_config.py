import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder import config, text
from builder.errors import UsageError
from tests.support.running import PROJECT


def load(tmp_path, written, flags=None, encoding="utf-8", **environ):
    (tmp_path / "c.toml").write_text(written, encoding)
    return config.load(tmp_path / "c.toml", flags, environ)


def test_flags_beat_the_environment_which_beats_the_file(tmp_path):
    written = "jobs = 1\nrepairs = 1\n[limits]\ntime = '2h'\nmemory = '1G'"
    environ = {"BUILDER_JOBS": "2", "BUILDER_REPAIRS": "2", "BUILDER_LIMITS_MEMORY": "512 MiB"}
    loaded = load(tmp_path, written, {"jobs": 3}, **environ)
    assert (loaded.jobs, loaded.repairs) == (3, 2)
    assert (loaded.limits.time, loaded.limits.memory) == (7200, 512 << 20)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    loaded = load(
        tmp_path, '# é\r\nData-Dir = "here"\r\ntargets = "Bookworm, trixie"\r\n', None, encoding
    )
    assert (loaded.data_dir, loaded.targets) == (tmp_path / "here", ("bookworm", "trixie"))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("jbos = 2", "did you mean jobs"),
        ("[limits]\nmemory = 'lots'", "limits.memory: write it like"),
        ("targets = ['buster']", "no target 'buster'"),
        ("upstream_url = 'ftp://me:hunter2@x'", "http:// or https://"),
        ("jobs = ", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("[target.logs]\nimage = 'x'", "is taken"),
    ],
)
def test_mistakes_are_named(tmp_path, written, said):
    with pytest.raises(UsageError, match=said) as caught:
        load(tmp_path, written)
    assert "hunter2" not in caught.value.message


def test_the_shipped_file_shows_every_setting_and_changes_none(tmp_path):
    shipped = PROJECT / "config.toml"
    assert config.load(shipped, environ={}) == load(tmp_path, "")
    uncommented = re.sub(r"(?m)^#(?=\S)", "", shipped.read_text())
    shown = tomllib.loads(uncommented)
    for name in config.names():
        section, _, key = name.rpartition(".")
        assert key in (shown[section] if section else shown), name
    (tmp_path / "archive.asc").touch()
    assert load(tmp_path, uncommented).limits == load(tmp_path, "").limits


@given(st.text())
def test_printable_text_holds_no_control_character(anything):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", text.printable(anything))


def test_a_value_that_is_not_utf_8_is_refused(tmp_path):
    with pytest.raises(UsageError, match="not UTF-8"):
        load(tmp_path, 'data_dir = "café"', None, "cp1252")
