"""What the scenarios can't see of the reference store: its bytes, and the fit of its mutants and its docs."""

import json
from pathlib import Path

import pytest

from aftercrash import Action
from aftercrash.model.runstore.ledger import BANNED, NARROW, Ledger
from aftercrash.scenarios import (
    reference_artifacts,
    reference_checkpoint,
    reference_events,
    reference_ledger,
    reference_state,
)
from aftercrash_reference.ledger import projection, reading, writing
from aftercrash_reference.records import Draft, Refused
from aftercrash_reference.storage import open_storage

ROOT = Path(__file__).parents[2]
SCENARIOS = [
    module.scenario
    for module in (
        reference_state,
        reference_events,
        reference_checkpoint,
        reference_artifacts,
        reference_ledger,
    )
]
each_scenario = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)


def draft(id, type="NoteAdded", **payload):
    return Draft(id=id, type=type, producer="a", occurred_at=0, payload=payload)


def wrapped(id, kind, **payload):
    return draft(id, "NodeTouched", kind=kind, stub_original_payload=payload)


def ledger(backend, folder):
    storage = open_storage(backend, folder)
    storage.create()
    writing.write_direct(storage, wrapped("first", "DependencyAdded", task_id="b", depends_on="a"))
    return storage


def ids(storage):
    return [record.id for record in reading.stored(storage)]


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_refusals_and_reads_change_no_byte(backend, tmp_path):
    storage = ledger(backend, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for kind in Ledger().prohibited:
        with pytest.raises(Refused, match="under its own type"):
            writing.write_direct(storage, wrapped("bad", kind))
        with pytest.raises(Refused, match="under its own type"):
            writing.append_batch(storage, [draft("good"), wrapped("bad", kind)])
    assert [record.id for record in reading.query(storage, "DependencyAdded")] == ["first"]
    assert projection.project(storage).blocked == {"b"}
    storage.close()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_commit_that_is_torn_at_any_byte_is_absent(tmp_path):
    storage, log = ledger("file", tmp_path), tmp_path / "log"
    first = log.read_bytes()
    writing.append_batch(storage, [draft("second"), draft("third")])
    both = log.read_bytes()
    holed = first + b"\0" * 20 + both[len(first) + 20 :]
    for torn in (holed, *(both[:end] for end in range(len(first), len(both)))):
        log.write_bytes(torn)
        assert ids(storage) == ["first"]
        assert log.read_bytes() == first


def test_damage_before_the_tail_is_an_error_and_is_not_cut_away(tmp_path):
    storage, log = ledger("file", tmp_path), tmp_path / "log"
    writing.write_direct(storage, draft("second"))
    log.write_bytes(damaged := log.read_bytes().replace(b"first", b"frist"))
    with pytest.raises(OSError, match="damaged at byte 0"):
        ids(storage)
    assert log.read_bytes() == damaged


def test_a_batch_that_repeats_an_id_or_half_a_retry_is_refused(tmp_path):
    storage = ledger("file", tmp_path)
    writing.write_direct(storage, draft("second"))
    for batch in ([draft("third"), draft("third")], [draft("second"), draft("third")]):
        with pytest.raises(Refused):
            writing.append_batch(storage, batch)
    assert ids(storage) == ["first", "second"]


def test_the_ledger_model_takes_another_systems_names():
    model = Ledger(wrapper="Touch", kind_field="of", payload_field="inner", prohibited=("Done",))

    def rule(type, **payload):
        [outcome] = model.step((), Action("write", records=(("id", type, json.dumps(payload)),)))
        return outcome.rule

    assert rule("Touch", of="Done", inner={}) is BANNED
    assert rule("Touch", of="FixCompleted", inner={}) is NARROW
    assert rule("Touch", kind="Done", stub_original_payload={}) is NARROW


@each_scenario
def test_each_rule_has_a_mutant_that_fits_the_source(scenario):
    assert {rule.name for rule in scenario.model.rules} <= {mutant.breaks for mutant in scenario.mutants}
    for mutant in scenario.mutants:
        for path, old, new in mutant.edits:
            source = (ROOT / "aftercrash_reference" / path).read_text()
            assert source.count(old) == 1, mutant.name
            compile(source.replace(old, new), mutant.name, "exec")


@each_scenario
def test_the_docs_name_each_rule_and_mutant(scenario):
    page = (ROOT / "docs" / "contracts.md").read_text()
    assert [each.name for each in (*scenario.model.rules, *scenario.mutants) if each.name not in page] == []
