import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.file.export import export
from slotwise.config.file.reader import read_file
from slotwise.config.settings.housekeeping import backup_pattern, backups_of, purge_after_s
from slotwise.core.model.clock import DAY


def read(text):
    """Applies a file, and checks that its export means the same."""
    documents = read_file(text.encode()).documents
    assert read_file(export(documents).encode()).documents == documents
    return documents


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("", None),
        ("purge:", None),
        ("purge: false", None),
        ("purge: off", None),
        ("purge: {enabled: false, after: 30d}", None),
        ("purge: true", 180),
        ("purge: {enabled: true}", 180),
        ("purge: {after: 180d}", 180),
        ("purge: {after: 30 days}", 30),
    ],
)
def test_the_purge_is_on_only_when_the_file_says_so(text, days):
    assert purge_after_s(read(text)) == (days and days * DAY)


def test_backups_are_nightly_in_the_files_zone_unless_it_says_otherwise():
    documents = read("timezone: Europe/Berlin\nbackups: {keep: 3}")
    usual, pattern = backup_pattern({}), backup_pattern(documents)
    assert (usual.next_after(0), backups_of({}).keep) == (2 * 3600, 7)
    assert (pattern.next_after(0), backups_of(documents).keep) == (3600, 3)
    assert backup_pattern(read("backups: {every: 6h}")).next_after(0) == 6 * 3600
    assert backup_pattern(read("backups: false")) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("purge: {}", "purge.enabled: this key is missing"),
        ("purge: 90d", "expected true or false"),
        ("purge: {after: 6m}", "from 1d"),
        ("purge: {after: 180}", "not a duration"),
        ("backups: {keep: 0}", "from 1 to"),
        ("backups: {serial: true}", "for the schedules of tasks"),
    ],
)
def test_what_is_unclear_is_refused(text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(text)
