"""Two people's edits are merged item by item, and whatever is not merged is reported."""

import random

import pytest

from slotwise.config.documents import canonical_body
from slotwise.config.keys import Key
from slotwise.web.forms import conflicts
from slotwise.web.forms.form import Form
from slotwise.web.forms.kinds import WORK_FORMS
from slotwise.web.forms.schedule import schedule_form
from slotwise.web.forms.work import COMMON_FIELDS

TASK, CHAIN, SCHEDULE = Key("task", "s/t"), Key("chain", "s/c"), Key("schedule", "s")


def form_of(key, body):
    if key == SCHEDULE:
        return schedule_form("UTC", is_new=False)
    if key == CHAIN:
        return Form.of(COMMON_FIELDS[0])
    return Form.of(*next(it.fields for kind, it in WORK_FORMS.items() if kind in body))


def merged(key, base, theirs, yours):
    """Return the document that saving again would store, and the clashes that are shown."""
    base, theirs, yours = (canonical_body(key, it) for it in (base, theirs, yours))
    opened, form = form_of(key, base), form_of(key, theirs)
    values, conflict = conflicts.resolve(key, opened, form, opened.show(yours), base, theirs)
    body, problems = form.read(values, theirs)
    assert not problems
    return canonical_body(key, body), [it[:3] for it in conflict.clashes]


def command(**env):
    return {"environment": "e", "command": "true", "env": env}


def mail(to="ann", **more):
    return {"environment": "e", "subscription": {"workbook": "W", "to": to.split(), **more}}


def filtered(*regions):
    return mail(filters={"Region": list(regions)} if regions else {})


def flow(*outputs):
    return {"environment": "e", "flow": "F", "outputs": list(outputs)}


def daily(days=None, at="05:00"):
    return {"daily": at, "days": days}


def chain(steps):
    return {"steps": [step.split("+") for step in steps.split()]}


@pytest.mark.parametrize(
    ("key", "base", "theirs", "yours", "both"),
    [
        (TASK, command(A="1"), command(A="1", B="2"), command(C="3"), command(B="2", C="3")),
        (TASK, mail("ann bob"), mail("ann bob cy"), mail("bob di"), mail("bob cy di")),
        (TASK, filtered("N"), filtered("N", "E"), filtered("N", "W"), filtered("N", "E", "W")),
        (SCHEDULE, daily("mon"), daily("mon,tue"), daily("mon,fri"), daily("mon,tue,fri")),
        (SCHEDULE, daily(), daily(at="5am,6am"), daily(at="5am,7am"), daily(at="5am,6am,7am")),
        (SCHEDULE, daily(), daily("mon"), {"every": "1h"}, {"every": "1h", "days": "mon"}),
        (CHAIN, chain("a b c"), chain("x a b c"), chain("a c y"), chain("x a c y")),
        (CHAIN, chain("a b"), chain("a+x b"), chain("a b+y"), chain("a+x b+y")),
    ],
)
def test_edits_of_different_items_are_both_kept(key, base, theirs, yours, both):
    assert merged(key, base, theirs, yours) == (canonical_body(key, both), [])


@pytest.mark.parametrize(
    ("key", "base", "theirs", "yours", "label"),
    [
        (TASK, command(A="1"), command(A="2"), command(A="3"), "Variables: A"),
        (TASK, command(A="1"), command(A="2"), command(), "Variables: A"),
        (TASK, filtered("N"), filtered("E"), filtered("W"), "Filters: Region"),
        (TASK, filtered("N"), filtered(), filtered("N", "W"), "Filters: Region"),
        (TASK, flow("a"), flow(), flow("a", "b"), "Output steps"),
        (SCHEDULE, daily(), daily(at="06:00"), daily(at="07:00"), "Daily at"),
        (SCHEDULE, daily("mon,tue"), daily("mon"), daily("tue"), "Days"),
        (SCHEDULE, daily("mon-sat"), daily("mon-sun"), daily("tue-sat"), "Days"),
        (SCHEDULE, daily(), {"every": "1h"}, daily(at="06:00"), "Repeats"),
        (SCHEDULE, daily(), daily(at="06:00"), {"every": "1h"}, "Repeats"),
        (CHAIN, chain("a"), chain("a x"), chain("a y"), "Steps"),
        (CHAIN, chain("a b"), chain("x a b"), chain("a b x"), "Steps"),
        (CHAIN, chain("a b c"), chain("b c"), chain("b c a"), "Steps"),
    ],
)
def test_a_clash_shows_both_sides_and_the_form_holds_yours(key, base, theirs, yours, label):
    body, [(shown, their_text, your_text)] = merged(key, base, theirs, yours)
    assert (body, shown) == (canonical_body(key, yours), label)
    assert their_text != your_text


def test_an_edit_of_a_field_that_is_gone_is_reported():
    body, clashes = merged(TASK, command(), flow("a"), command(A="1"))
    assert body == canonical_body(TASK, flow("a"))
    assert clashes == [("Variables", "", "A is the text 1")]


def test_each_edit_of_a_variable_is_kept_or_reported():
    chance = random.Random(1)
    for _ in range(300):
        base = {name: "0" for name in "ABCDE" if chance.random() < 0.6}
        theirs, yours = (
            {n: v for n in "ABCDE" if (v := chance.choice([*[base.get(n)] * 3, None, "1", "2"]))}
            for _ in range(2)
        )
        body, clashes = merged(TASK, command(**base), command(**theirs), command(**yours))
        for name in "ABCDE":
            edits = {side.get(name) for side in (theirs, yours)} - {base.get(name)}
            is_reported = f"Variables: {name}" in [label for label, *_ in clashes]
            assert is_reported == (len(edits) == 2)
            expected = yours.get(name) if is_reported else next(iter(edits), base.get(name))
            assert body.get("env", {}).get(name) == expected


def test_merged_steps_keep_each_addition_removal_and_order():
    chance, clean = random.Random(2), 0

    def edited(steps):
        steps = list(steps)
        for _ in range(chance.randint(1, 2)):
            name = chance.choice("abcdefwxyz")
            if was_there := name in steps:
                steps.remove(name)
            if not was_there or chance.random() < 0.3:
                steps.insert(chance.randint(0, len(steps)), name)
        return steps

    for _ in range(400):
        base = list("abcdef")
        theirs, yours = edited(base), edited(base)
        body, clashes = merged(CHAIN, *({"steps": it} for it in (base, theirs, yours)))
        steps = body["steps"]
        if clashes:
            assert steps == yours
        elif base not in (theirs, yours):
            clean += 1
            removed = set(base) - (set(theirs) & set(yours))
            assert sorted(steps) == sorted({*theirs, *yours} - removed)
            for side in (theirs, yours):
                assert [it for it in steps if it in side] == [it for it in side if it in steps]
    assert clean > 100
