import pytest

from builder.config import Settings
from builder.errors import UsageError
from builder.model.job import Job
from builder.pipeline.recipes import Recipes


def recipe_for(folder, name, version, target="bookworm", **values):
    job = Job(name=name, version=version, target=target)
    return Recipes(Settings(recipes=(folder,), **values)).for_job(job)


def test_entries_apply_by_version_and_target_on_top_of_the_shipped_ones(tmp_path):
    (tmp_path / "fix.patch").write_text("--- a\n")
    (tmp_path / "NumPy.toml").write_bytes(
        b'\xef\xbb\xbfapt = ["gfortran"]\r\n[[recipe]]\r\nversions = "<2"\r\ntargets = "Trixie"\r\n'
        b'patch-files = ["fix.patch"]\r\nlimits = { time = "9h" }\r\n'
    )
    recipe, limits = recipe_for(tmp_path, "numpy", "1.26", "trixie")
    assert (recipe.apt, recipe.patches) == (("gfortran", "libopenblas-dev"), ("--- a\n",))
    assert (limits.time, limits.memory) == (9 * 3600, Settings().limits.memory)
    assert not recipe_for(tmp_path, "numpy", "1.26")[0].patches
    assert recipe_for(tmp_path, "numpy", "2.0", shipped_recipes=False)[0].apt == ("gfortran",)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("atp = []", "did you mean apt"),
        ('apt = ["-o=x"]', "apt.0"),
        ('requires = ["a b"]', "requires.0"),
    ],
)
def test_mistakes_name_the_file_and_key(tmp_path, text, said):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(UsageError, match=f"a.toml.*{said}"):
        recipe_for(tmp_path, "a", "1")
