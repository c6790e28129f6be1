import os

import pytest

from builder import files
from builder.upstream.cache import Cache
from tests.support.published import damage


def make(root):
    files.write(root / "lib/module.py", "whole\n" * 50)
    (root / "link").symlink_to("lib/module.py")


DAMAGE = {
    "truncated": lambda tree: damage(tree / "lib/module.py"),
    "changed": lambda tree: damage(tree / "lib/module.py", b"other\n" * 50),
    "deleted": lambda tree: (tree / "link").unlink(),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_tree_is_made_again(tmp_path, how):
    cache = Cache(tmp_path)
    tree = cache.tree("env", make)
    os.utime(tree / "lib/module.py", (1, 1))  # as a copy of the cache would have it
    assert cache.tree("env", lambda root: pytest.fail("it is sound")) == tree
    DAMAGE[how](tree)
    assert (cache.tree("env", make) / "link").read_text() == "whole\n" * 50


def test_check_sees_a_damaged_tree(builder, services):
    tree = services.cache.tree("probe", make)
    DAMAGE["truncated"](tree)
    assert [problem["path"] for problem in builder.json("check", status=1)] == [str(tree)]
    builder("check", "--repair")
    assert (builder.json("check"), tree.exists()) == ([], False)


def test_a_truncated_answer_is_forgotten(tmp_path):
    cache = Cache(tmp_path)
    cache.remember("metadata", b"Requires-Dist: a\n" * 20)
    assert cache.recall("metadata") == b"Requires-Dist: a\n" * 20
    damage(*tmp_path.glob("pages/*"))
    assert cache.recall("metadata") is None
