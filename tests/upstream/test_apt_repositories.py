import pytest

from builder import config
from builder.errors import UpstreamError, UsageError
from builder.model import Deb
from builder.pipeline.build.bundle import Bundler
from builder.pipeline.build_services import BuildServices
from builder.pipeline.log import BuildLog
from builder.store.builds import has_private_mark
from builder.upstream.apt import DebGone
from tests.support.apt_repository import AptRepository
from tests.support.packages import c_sdist, extension
from tests.support.published import lock_of, record_for
from tests.support.running import record_of
from tests.support.targets import TRIXIE, TRIXIE_ARM64


@pytest.mark.slow
def test_a_repair_finds_an_added_package_which_is_locked_and_private(builder, tmp_path):
    source = extension("hat", "return PyLong_FromLong(PINS);", "#include <hat.h>")
    with AptRepository(tmp_path / "apt") as repository:
        repository.add("libhat-dev", {"usr/include/hat.h": "#define PINS 40\n"})
        (setting,) = repository.setting(targets=["trixie"])
        setting["url"] = setting["url"].replace("//", "//pi:secret@")
        builder.configure(apt_repositories=[setting])
        result = builder.build(c_sdist("hat", source))["hat"]
    record = record_of(result)
    assert record.repairs == ("install libhat-dev for hat.h",)
    added = [(deb.path, deb.repository) for deb in record.lock.debs if deb.repository]
    assert added == [("debs/libhat-dev_1.0_armhf.deb", repository.root)]
    assert record.lock.recipe.private
    assert "secret" not in record.model_dump_json() + builder.last_log()


@pytest.mark.slow
def test_a_public_wheel_is_not_bundled_in_public_with_a_private_library(real, tmp_path):
    plain = record_for(lock_of("a")).replace(apt_runtime=("libhat1",))
    with AptRepository(tmp_path / "apt") as repository, BuildLog(tmp_path / "log") as log:
        repository.add("libhat1", {"usr/share/hat": ""})
        real.configure(apt_repositories=repository.setting(targets="trixie"))
        with BuildServices(real.settings) as s:
            bundler = Bundler(None, None, None, s.targets, s.debian, s.cache, log, tmp_path)
            assert bundler.plan(plain, s.index).is_private
    assert has_private_mark(tmp_path / "log")


def test_a_repository_must_be_signed_with_its_own_key(builder, tmp_path):
    with AptRepository(tmp_path / "a") as debian, AptRepository(tmp_path / "b") as added:
        debian.add("libhat1", {"usr/share/hat": "old"})
        added.add("libhat1", {"usr/share/hat": "new"}, "1.0+rpt1")
        keyring = tmp_path / "debian.asc"
        keyring.write_text(debian.keyring.read_text())
        builder.configure(cache_dir=str(tmp_path / "cache"), debian_keyring=str(keyring))
        builder.configure(debian_mirror=debian.root, debian_security_mirror=debian.root)

        def archive(target=TRIXIE, **keys):
            builder.configure(apt_repositories=added.setting(**keys))
            with BuildServices(builder.settings) as services:
                return services.debian.archive(target)

        (deb,) = archive().resolve(["libhat1"])
        assert (deb.version, deb.repository) == ("1.0+rpt1", added.root)
        assert archive().is_private(deb) and not archive(public=True).is_private(deb)
        assert (
            archive(targets=["Trixie"]).added and not archive(TRIXIE_ARM64, targets="trixie").added
        )
        with pytest.raises(UpstreamError, match=f"Cannot read {added.root}") as caught:
            archive(keyring=str(keyring)).update()
        assert "keyring" in caught.value.remedy
        with pytest.raises(UpstreamError, match="no component mian for armhf"):
            archive(components="mian").update()


def test_a_record_cannot_choose_where_builder_connects(services, index):
    deb = Deb(name="ed", version="1", path="ed.deb", sha256="0" * 64, repository=index.root)
    with pytest.raises(DebGone, match="not among the apt_repositories"):
        services.debian.archive(TRIXIE).download(deb)
    assert index.requests == []
    assert "repository" not in deb.replace(repository=None).model_dump()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('keyring = "gone.asc"', "there is no file"),
        ('keyring = "config.toml"\ntargets = ["buster"]', "no target 'buster'"),
        ('Keyring = "config.toml"\nsuite = "a b"', "suite"),
        ('keyring = "config.toml"\ncomponents = ["main\\ndeb x"]', "components"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, keys, said):
    (path := tmp_path / "config.toml").write_text(
        f'[[apt_repositories]]\nurl = "http://a/"\n{keys}'
    )
    with pytest.raises(UsageError, match=said):
        config.load(path, environ={})
