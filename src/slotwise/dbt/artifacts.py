"""The few fields that we read of dbt's run_results.json and manifest.json."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AliasPath, BaseModel, Field, ValidationError

RESULTS = "run_results.json"
MANIFEST = "manifest.json"
MAX_FILE_MB = 500

# These write results too, and say `success` of what they only compiled.
_BUILD_NOTHING = {"compile", "generate", "docs-generate", "show", "parse", "list", "run-operation"}
# Most of a manifest is in these. They are dropped as it is parsed, to save memory.
_BULKY = ("columns", "compiled_code", "description", "macro_sql", "raw_code", "unrendered_config")

M = TypeVar("M", bound=BaseModel)


class DbtError(Exception):
    """A folder cannot be read as dbt's results. The message is a sentence that says why."""


class Metadata(BaseModel):
    invocation_id: str | None = Field(default=None, max_length=100, pattern=r"^[ -~]*$")
    generated_at: datetime | None = None


class Timing(BaseModel):
    completed_at: datetime | None = None


class Result(BaseModel):
    unique_id: str = Field(pattern=r"^[^\x00-\x1f]*$")
    status: str
    relation_name: str | None = None
    timing: list[Timing] = []


class Arguments(BaseModel):
    which: str | None = None  # the command; for `dbt retry`, the one that it repeats
    empty: bool | None = None
    sample: Any = None


class Invocation(BaseModel):
    metadata: Metadata
    results: list[Result]
    args: Arguments = Arguments()

    @property
    def builds_nothing(self) -> bool:
        return self.args.which in _BUILD_NOTHING


class NodeConfig(BaseModel, frozen=True):
    materialized: str | None = None


class Parents(BaseModel, frozen=True):
    nodes: tuple[str, ...] = ()


class GenericTest(BaseModel):
    subject: Any = Field(default=None, validation_alias=AliasPath("kwargs", "model"))


class Node(BaseModel):
    """A model, a seed, a snapshot, a test or a source."""

    name: str = ""
    database: str | None = None
    schema_name: str | None = Field(default=None, alias="schema")
    alias: str | None = None
    identifier: str | None = None  # what a source has in place of an alias
    source_name: str | None = None
    relation_name: str | None = None
    config: NodeConfig = NodeConfig()
    depends_on: Parents = Parents()
    attached_node: str | None = None
    test_metadata: GenericTest | None = None


class Manifest(BaseModel):
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}


def target_in(folder: Path) -> Path:
    """The folder itself, or its `target` if it is a project's."""
    try:
        is_project = (folder / "dbt_project.yml").exists() and not (folder / RESULTS).exists()
    except OSError:  # reading the results will name the cause
        return folder
    return folder / "target" if is_project else folder


def read_results(target: Path) -> Invocation:
    return _read(target / RESULTS, Invocation)


def read_manifest(target: Path) -> Manifest:
    return _read(target / MANIFEST, Manifest)


def _read(file: Path, model: type[M]) -> M:
    try:
        return model.model_validate(json.loads(_text_of(file), object_hook=_without_bulk))
    except OSError as error:
        raise DbtError(f"Cannot read {file}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:200] or "its top"
        cause = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise DbtError(f"{file} is not as dbt writes it, at {place!r}: {cause}.") from None
    except (ValueError, RecursionError) as error:
        raise DbtError(f"{file} is not whole, valid JSON: {error}.") from None


def _text_of(file: Path) -> str:
    if not file.is_file():
        raise DbtError(
            f"There is no {file}. Name the folder in which dbt leaves its results, usually "
            "`target`, and run dbt without --no-write-json."
        )
    if file.stat().st_size > MAX_FILE_MB * 1_000_000:
        raise DbtError(f"{file} is larger than the limit of {MAX_FILE_MB} MB.")
    return file.read_text(encoding="utf-8-sig")


def _without_bulk(fields: dict[str, Any]) -> dict[str, Any]:
    if "unique_id" in fields:
        for name in _BULKY:
            fields.pop(name, None)
    return fields
