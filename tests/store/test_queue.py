import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from builder.model.base import Release
from builder.model.job import Job, Needs
from builder.store.queue import NEEDED, REQUESTED
from builder.store.store import Store

TARGETS = ["trixie"]


def job(name):
    return Job(name=name, version="1", target="trixie")


def test_requested_then_needed_then_newest(tmp_path):
    queue = Store(tmp_path).queue
    queue.add(job("old"), uploaded=1)
    queue.add(job("new"), uploaded=2)
    queue.add(job("needed"), NEEDED, uploaded=0)
    queue.add(job("asked"), uploaded=0)
    queue.add(job("asked"), REQUESTED)
    assert [queue.claim("me", TARGETS).job.name for _ in range(4)] == [
        "asked",
        "needed",
        "new",
        "old",
    ]
    assert queue.claim("me", TARGETS) is None


def test_errors_back_off_further_each_time(tmp_path, monkeypatch):
    store, clock, delays = Store(tmp_path), [1000.0], []
    queue = store.queue
    monkeypatch.setattr("builder.store.queue.time.time", lambda: clock[0])
    queue.add(job("a"))
    for _ in range(3):
        queue.finish(queue.claim("me", TARGETS), retry=True)
        assert queue.claim("me", TARGETS) is None
        delays.append(store.db.value("SELECT not_before FROM queue") - clock[0])
        clock[0] += delays[-1]
    assert delays == [5, 10, 20]


class QueueMachine(RuleBasedStateMachine):
    """Whatever happens, no wanted job is lost, none runs twice at once, and none is stranded."""

    names = st.sampled_from("abcde")

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        store = Store(Path(self.folder.name))
        self.queue, self.db = store.queue, store.db
        self.db.run("PRAGMA synchronous = OFF")
        self.owed, self.claims = set(), []

    @rule(name=names, attended=st.booleans())
    def add(self, name, attended):
        self.queue.add(job(name), requester="cli" if attended else None)
        self.owed |= set() if attended else {name}

    @rule()
    def claim(self):
        if claim := self.queue.claim("daemon", TARGETS, self.db.column("SELECT id FROM queue")):
            assert claim.job not in [one.job for one in self.claims]
            self.claims.append(claim)

    @precondition(lambda self: self.claims)
    @rule(needs=st.sets(names, max_size=2), for_tests=st.booleans())
    def settle(self, needs, for_tests):
        claim, cycle = self.claims.pop(0), None
        if needs:
            jobs = tuple(map(job, sorted(needs)))
            cycle = self.queue.wait_for(claim, Needs(jobs=jobs, for_tests=for_tests))
            assert not (cycle and for_tests)
        if cycle or not needs:
            self.queue.finish(claim, retry=False)
            self.owed.discard(claim.job.name)
        assert self.queue.claimed(claim.token) is None

    @rule(dead=st.sampled_from(["daemon", "cli"]))
    def crash(self, dead):
        self.queue.recover(lambda owner: owner != dead)
        self.claims = [] if dead == "daemon" else self.claims

    @invariant()
    def nothing_is_lost_or_stranded(self):
        assert all(self.queue.find(Release("trixie", name, "1")) for name in self.owed)
        counts = self.queue.counts()
        assert counts["running"] == len(self.claims)
        assert not counts["waiting"] or counts["ready"] or counts["running"]

    def teardown(self):
        self.folder.cleanup()


TestQueue = QueueMachine.TestCase
TestQueue.settings = settings(max_examples=30, stateful_step_count=30)


def test_a_wait_for_tests_gives_way_to_a_build_requirement(tmp_path):
    queue = Store(tmp_path).queue
    queue.add(job("tool"))
    tool = queue.claim("me", TARGETS)
    assert queue.wait_for(tool, Needs(jobs=(job("plugin"),), for_tests=True)) is None
    assert queue.wait_for(queue.claim("me", TARGETS), Needs(jobs=(job("tool"),))) is None
    assert queue.claim("me", TARGETS).job.name == "tool"
    assert queue.counts()["waiting"] == 1
