import json

import pytest

from slotwise.config.environments.registry import environment_spec
from slotwise.config.errors import ConfigError
from slotwise.config.file.export import export
from slotwise.config.resolve import resolve
from tests.config.files import applied, refused


def file(keys):
    return f"environments:\n  etl: {{type: local, {keys}}}\n"


@pytest.mark.parametrize(
    ("keys", "slots", "ceiling", "bound"),
    [
        ("slots: 4", 4, 1000, "slots"),
        ("slots: 5000", 5000, 5000, "slots"),
        ("slots: 1000, memory: 2GB", 1000, 1000, "slots"),
        ("memory: 8GB, memory_per_job: 3GB", 2, 4000, "memory"),
        ("memory: 8GB, memory_per_job: 512m, slots: 10", 10, 4000, "slots"),
        ("memory: 8GB, memory_per_job: 512m, slots: 20", 16, 4000, "memory"),
        ("memory: 0.3G, memory_per_job: 0.1G", 3, 150, "memory"),
        ("memory: 2GB, memory_per_job: 1MB", 1000, 1000, "ceiling"),
        ("platform: aws", 500, 1000, "memory"),
        ("platform: GCP", 375, 1000, "memory"),
        ("platform: azure, slots: 500, memory: 2GB", 250, 1000, "memory"),
        ("platform: azure, slots: 500, memory: 2 GiB", 250, 1000, "memory"),
        ("platform: azure, slots: 500, memory: 4GB", 500, 2000, "slots"),
        ("platform: local", 15, 1000, "platform"),
        ("platform: local, memory: 64GB", 15, 32000, "platform"),
    ],
)
def test_the_slots_in_force_and_the_ceiling(keys, slots, ceiling, bound):
    documents = applied(file(keys))
    environment = resolve(documents).environments["etl"]
    assert (environment.slots, environment.ceiling) == (slots, ceiling)
    assert environment_spec(*documents.values()).effective_slots().bound == bound
    assert applied(export(documents)) == documents


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("2GB", ["2GB", "2 GiB", "2g", "2Gi", "2048m", "2.0 gb", " 2\u00a0GB ", "2097152k"]),
        ("1.5GB", ["1.5G", "1536MB"]),
        ("512MB", ["512m", "0.5GB", ".5g"]),
        ("1000MB", ["1000MB"]),
    ],
)
def test_a_size_has_one_spelling_however_it_is_typed(stored, typed):
    bodies = [environment_spec({"type": "local", "slots": 1, "memory": it}).body() for it in typed]
    assert {body["memory"] for body in bodies} == {stored}


@pytest.mark.parametrize("typed", [2048, "2", "1,5GB", "-2GB", "lots", "2GB 512MB", "1e3MB", "2B"])
def test_a_size_that_cannot_be_read_is_refused(typed):
    message = refused(file(f"slots: 1, memory: {json.dumps(typed)}"))
    assert "environments.etl.memory" in message
    assert "is not a size. Give a number and a unit" in message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("slots: 1500, memory: 2GB", "ceiling of 1,000 jobs for 2GB. Lower `slots`, or give it"),
        ("slots: 1500, platform: aws", "`memory: 3GB`"),
        ("memory: 1GB, memory_per_job: 1.5GB", "too little for one job. That takes `memory: 1.5GB"),
        ("memory: 4MB, platform: azure", "too little for one job. That takes `memory: 9MB`"),
        ("memory: 16MB, platform: local", "`memory: 31MB`"),
        ("memory: 0GB, slots: 1", "more than nothing"),
        ("platform: local, slots: 15", "always has 15 slots"),
        ("platform: aws, memory: 2GB, memory_per_job: 1GB", "Keep one"),
        ("platform: asure", 'Did you mean "azure"?'),
        ("memory_per_job: 1GB", "needs `memory`"),
        ("memory: 2GB", "Add `slots`, or `memory` with `memory_per_job`"),
        ("platform: local, limits: {default: {concurrent: {command: 16}}}", "to the slots, 15"),
        ("slots: 9, memory: 2G, memory_per_job: 1G, limits: {default: {daily_hours: 49}}", "to 48"),
    ],
)
def test_an_impossible_capacity_is_refused_with_a_hint(keys, words):
    assert words in refused(file(keys))


@pytest.mark.parametrize("slots", [2, 1001, 1500, 99_999])
def test_the_memory_that_a_refusal_names_is_enough(slots):
    body = {"type": "local", "slots": slots, "memory": "3MB"}
    with pytest.raises(ConfigError) as caught:
        environment_spec(body)
    needed = str(caught.value).rpartition("memory: ")[2].rstrip("`.")
    assert environment_spec(body | {"memory": needed}).ceiling() == slots
