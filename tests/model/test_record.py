import pytest

from builder.model.job import Attempt, Checkpoint, Repair, Verdict
from builder.model.lock import Layers, Lock
from builder.model.recipe import Recipe
from builder.model.record import Provenance, Record
from tests.support.running import PROJECT


def test_the_documented_record_has_every_field():
    page = (PROJECT / "docs/records.md").read_text()
    for model in (Record, Lock, Provenance):
        assert not [name for name in model.model_fields if f"`{name}`" not in page]


def test_layers_are_a_list_in_json_and_named_in_python():
    deb = {"name": "ed", "version": "1", "path": "pool/ed.deb", "sha256": "0" * 64}
    layers = Layers.model_validate([[], [deb], [deb, deb]])
    assert (layers.runtime, len(layers.compilers), len(layers.extras[0])) == ((), 1, 2)
    assert layers.model_dump(mode="json") == [[], [deb], [deb, deb]]
    with pytest.raises(ValueError, match="at least two"):
        Layers.model_validate([[deb]])


def test_a_stored_checkpoint_repairs_a_recipe_as_the_live_one_does():
    first = Repair(description="", recipe=Recipe(jobs=1, accel=False))
    state = Checkpoint(
        basis="",
        attempts=(Attempt(verdict=Verdict(status="failed"), repair=first),),
        next_repair=Repair(description="", recipe=Recipe(apt=("ed",))),
    )
    stored = Checkpoint.model_validate_json(state.model_dump_json())
    assert stored.repaired(Recipe()).key == Recipe(jobs=1, accel=False, apt=("ed",)).key
