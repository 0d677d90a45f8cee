import re
from pathlib import Path

import pytest

from slotwise.config.errors import MAX_PROBLEMS
from slotwise.config.file.parser import MAX_FILE_BYTES
from slotwise.config.keys import Key
from slotwise.config.resolve import resolve
from tests.config.files import ESTATE, applied, file, refused

ROOT = Path(__file__).parents[3]
ACCENTED = ESTATE.replace("finance", "Trésorerie générale")


@pytest.mark.parametrize(
    "data",
    [
        ACCENTED.encode("utf-8-sig"),
        ACCENTED.replace("\n", "\r\n").encode("utf-16"),
        ACCENTED.replace("\n", "\r\n").encode(),
        ACCENTED.replace("é", "e\u0301").encode(),
        f"%YAML 1.2\n---\n{ACCENTED}---\n".encode(),
    ],
    ids=["bom", "powershell", "crlf", "decomposed", "markers"],
)
def test_a_file_means_the_same_however_it_was_saved(data):
    assert applied(data) == applied(ACCENTED)


@pytest.mark.parametrize("text", ["", "# soon\n", "{}", "timezone:\nschedules:\nsites: null\n"])
def test_empty_sections_define_nothing(text):
    assert applied(text) == {}


@pytest.mark.parametrize("name", ["2024", "007", "no", "null", "<script>", "=1+1", "a [prod] b"])
def test_a_name_stays_as_typed(name):
    assert applied(f"sites:\n  {name}:\n    tasks:\n") == {Key("site", name): {}}


def test_commands_and_variables_stay_as_typed():
    documents = file("""
        sites:
          s:
            tasks:
              t:
                environment: e
                command: [run, 007, 1.10, ~, 1e3, 18:00, http://x/y?z]
                env: {A: true, B: 0x10, C: null, D: "", E: {secret_env: KEY}}
                cwd: ~
    """).documents
    assert documents[Key("task", "s/t")] == {
        "environment": "e",
        "command": ["run", "007", "1.10", "~", "1e3", "18:00", "http://x/y?z"],
        "env": {"A": "true", "B": "0x10", "C": "null", "D": "", "E": {"secret_env": "KEY"}},
        "cwd": "~",
    }


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    documents = applied("""
        environments:
          a: &a {type: local, slots: 1, policy: fifo}
          b: &b {type: local, slots: 2, policy: last-run, max_wait: 1h}
          c: {slots: 3, <<: [*a, *b]}
    """)
    expected = {"type": "local", "slots": 3, "policy": "fifo", "max_wait": "1h"}
    assert documents[Key("environment", "c")] == expected


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("sites:\n  a:\n  b:\n  a:\n", 4, 'duplicate name "a", already given on line 2'),
        ("sites:\n  é:\n  e\u0301:\n", 3, "duplicate name"),
        ("sites:\n\ta:\n", 2, "spaces, not tabs"),
        ("sites:\n  a: {tasks: [}\n", 2, "not valid YAML"),
        ("sites:\u00a0\n  a:\n", 2, "no-break space on line 1"),
        ("sites:\n  a/b:\n", 2, 'cannot hold "/"'),
        ("sites:\n  a*:\n", 2, 'cannot hold "*"'),
        ('sites:\n  "a\\eb":\n', 2, "sites.a\\x1bb: the text holds a line break or a control"),
        ('sites:\n  "a\\0":\n', 2, "NUL"),
        ("sites:\n  a:\n    task:\n", 3, 'Did you mean "tasks"?'),
        ("sites:\n  - a\n", 1, "found a list"),
        ("\nshedules:\n", 2, 'Did you mean "schedules"?'),
        ("just words", 1, "expected keys and values"),
        ("sites:\n---\nsites:\n", 2, "second YAML document"),
        ("sites: !!python/object:os.system x\n", 1, "tags are not supported"),
        ("sites: &a\n  b: *a\n", 2, "no finished anchor"),
        ("sites:\n  <<: 3\n", 2, "merges only"),
        ("sites:\n  {{ name }}: x\n", 2, "a key must be text"),
        ("sites:\n  Trésor:\n".encode("cp1252"), 2, "Save it as UTF-8"),
        pytest.param("sites: " + "[" * 200_000, 1, "nest", id="deep brackets"),
        pytest.param("sites:\n" + "- " * 200_000, 2, "nested more than", id="deep dashes"),
    ],
)
def test_an_error_is_given_with_its_line(text, line, words):
    message = refused(text)
    assert message.startswith(f"line {line}: ")
    assert words in message


def test_a_file_past_the_size_limit_is_refused():
    assert "larger than 50 MB" in refused(b"#" * (MAX_FILE_BYTES + 1))


@pytest.mark.parametrize(("seed", "levels"), [("x", 12), ("x" * 100_000, 4)], ids=["many", "long"])
def test_an_alias_bomb_is_refused(seed, levels):
    rows = [f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(levels)]
    assert "aliases expand" in refused("\n".join([f"a0: &a0 {seed}", *rows]))


def test_several_problems_come_at_once_in_the_order_of_their_lines():
    message = refused("sites:\n  a/b:\nschedules:\n  x: {daily: 25:00}\ntimezone: Berlin\n")
    assert [row.split(":")[0] for row in message.splitlines()] == ["line 2", "line 4", "line 5"]


def test_a_flood_of_problems_is_cut_short():
    rows = refused("schedules:\n" + "".join(f"  s{n}: {{}}\n" for n in range(500))).splitlines()
    assert len(rows) == MAX_PROBLEMS + 1
    assert "more problems" in rows[-1]


TABLEAU = "environments:\n  p:\n    type: tableau\n    slots: 1\n    url: https://t\n    token: "


@pytest.mark.parametrize(
    "text",
    [
        TABLEAU + "hunter2",
        TABLEAU + "{name: a, secret: hunter2}",
        TABLEAU + "{name: a, secret:hunter2}",
        TABLEAU + "{name: a, hunter2}",
        TABLEAU + "{name: a, secret_env: hunter2==:x}",
        TABLEAU + "*hunter2",
        TABLEAU + "!hunter2",
        TABLEAU + '"hunter2',
        TABLEAU.replace("//t", "//me:hunter2@t") + "{name: a, secret_env: A}",
        "notifications: {mail: {host: h, from: a@b.c, username: u, password: hunter2}}",
        "notifications: {channels: {chat: slack://hunter2}}",
        "notifications: {channels: {slack://hunter2}}",
        "notifications: {admins: [slack://hunter2]}",
        "sites: {s: {tasks: {t: {environment: e, command: x, env: {KEY=hunter2}}}}}",
    ],
)
def test_a_secret_typed_into_the_file_is_refused_and_not_echoed(text):
    assert "hunter2" not in refused(text)


@pytest.mark.parametrize("page", ["file.md", "schedules.md"])
def test_the_manual_shows_files_that_apply(page):
    (block,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    assert resolve(applied(block)).schedules


def test_every_site_of_the_quick_start_has_scheduled_work_and_two_exceed_their_limit():
    setup = resolve(applied((ROOT / "examples/quickstart.yaml").read_bytes()))
    due = [
        task.site
        for task in setup.tasks.values()
        if task.schedule and setup.schedules[task.schedule].recurrence.count(1, 31)
    ]
    limits = setup.environments["workers"].limits
    assert set(due) == setup.sites
    over = {site for site in due if due.count(site) > limits.of(site).concurrent["command"]}
    assert over >= {"finance", "marketing"}
