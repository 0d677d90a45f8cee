"""Whose turn it is to lead, on a real PostgreSQL. Time passes only when a test says so."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from slotwise.config.keys import SETTINGS
from slotwise.engine.cluster import leadership
from slotwise.engine.cluster.leadership import DuplicateNode, Leadership, Readiness
from slotwise.store import definitions
from slotwise.store.cluster import lease, nodes
from slotwise.store.db.database import Database, DatabaseDown

WELL = Readiness()
FULL = Readiness(trouble="The disk is full.")


class Group:
    def __init__(self, database):
        self.database = database
        self.clock = SimpleNamespace(monotonic=lambda: self.passed_s)
        self.passed_s = 0.0
        self.members = {}
        began_at = time.time()
        database.now = lambda: began_at + self.passed_s

    def join(self, keeper, name=None):
        member = Leadership(self.database, nodes.NodeIdentity(name or keeper, keeper))
        self.members[keeper] = member
        member.announce()
        member.tick(WELL)
        return member

    def prefer(self, name, return_after="10s"):
        body = {"nodes": {"preferred": name, "return_after": return_after}}
        with self.database.write() as transaction:
            definitions.save_documents(transaction, {SETTINGS: body}, 1)

    def wait(self, seconds, **fitness):
        """Each member looks once a second, unless its fitness is None. Gives who leads then."""
        for _ in range(seconds):
            self.passed_s += 1
            for name, member in self.members.items():
                if own := fitness.get(name, WELL):
                    member.tick(own)
                    if member.should_give_way:
                        member.resign()
        return "".join(name for name, member in self.members.items() if member.held)

    def listed(self):
        with self.database.read() as connection:
            return sorted(each.identity.keeper for each in nodes.members(connection))


@pytest.fixture
def group(postgres, migrated_template, monkeypatch):
    with closing(Database(postgres.new_database(migrated_template))) as database:
        group = Group(database)
        monkeypatch.setattr(leadership, "time", group.clock)
        yield group
        for member in group.members.values():
            member.close()


@pytest.fixture
def trio(group):
    """a leads, and c is preferred."""
    for name in "abc":
        group.join(name)
    group.prefer("C")
    return group


def test_the_lead_returns_to_the_preferred_node_after_its_time_and_to_no_other(trio):
    assert [trio.wait(1) for _ in range(14)] == [*"a" * 10, *"c" * 4]
    assert trio.members["c"].held.term.epoch == 2


@pytest.mark.parametrize(("seconds", "fitness"), [(1, FULL), (5, None), (1, Readiness(False))])
def test_a_trouble_or_a_pause_starts_its_time_afresh(trio, seconds, fitness):
    trio.wait(8)
    trio.wait(seconds, c=fitness)
    assert trio.wait(11) == "a"
    assert trio.wait(1) == "c"


def test_so_does_a_lost_connection(trio, monkeypatch):
    def fail():
        raise DatabaseDown

    trio.wait(8)
    with monkeypatch.context() as patch, pytest.raises(DatabaseDown):
        patch.setattr(trio.database, "set_clock", fail)
        trio.members["c"].tick(WELL)
    assert trio.wait(11) == "a"


def test_a_preferred_node_that_freezes_as_it_claims_costs_one_short_gap(trio):
    trio.wait(10)
    assert [trio.wait(1, c=None) for _ in range(8)] == ["", "", *"a" * 6]


def test_two_nodes_of_the_preferred_name_do_not_pass_the_lead_to_and_fro(group):
    group.join("a", "host")
    group.join("b", "host")
    group.prefer("host", "0s")
    assert {group.wait(1) for _ in range(5)} == {"a"}


def test_a_leader_in_trouble_gives_way_only_to_a_healthy_standby(group):
    group.join("a")
    assert group.wait(3, a=FULL) == "a"
    group.join("b").tick(FULL)
    assert group.wait(3, a=FULL, b=FULL) == "a"
    assert group.wait(2, a=FULL) == "b"
    assert group.wait(3) == "b"


def test_a_leader_whose_lease_is_taken_early_is_woken_and_ends_its_term(group):
    former, rings = group.join("a"), []
    held = former.held
    with group.database.notifier.listening(lease.LEASE, lambda: rings.append(1)):
        lease.acquire(group.database, "rival", "b", dead=held.term.holder)
    assert rings and held.holds()
    former.tick(WELL)
    assert not held.holds()


def test_a_copy_of_a_live_nodes_state_folder_is_refused(group):
    original = group.join("a")
    copy = Leadership(group.database, nodes.NodeIdentity("clone", "a"))
    with pytest.raises(DuplicateNode, match="The node a is running with a copy"):
        copy.announce()
    original.withdraw()  # as when it is killed
    group.passed_s += nodes.SILENT_AFTER_S
    copy.announce()
    copy.close()


def test_a_node_drops_off_the_list_after_a_week_or_when_another_takes_its_name(group):
    for name in "abc":
        group.join(name)
    group.members.pop("b").close()
    group.members.pop("c").close()
    group.join("new", name="b")
    assert group.listed() == ["a", "c", "new"]
    group.passed_s += nodes.FORGET_AFTER_S
    group.wait(7)
    assert group.listed() == ["a", "new"]
