"""What a task does. Executors load these from `Task.work`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from slotwise.config.errors import config_error
from slotwise.config.fields.model import Model
from slotwise.config.fields.secrets import SecretRef
from slotwise.config.fields.values import (
    Line,
    Text,
    choice,
    keyed_by,
    label,
    line,
    one_of,
    read_list,
    sorted_set_of,
    text,
    verbatim,
    whole_number,
)
from slotwise.config.loads import DbtSpec, Table, Writes
from slotwise.config.wording import Wording
from slotwise.core.model.setup import Kind

MAX_RECIPIENTS = 1000
MAX_FILTER_CHARS = 2000  # filters are sent in a URL
MAX_MESSAGE_CHARS = 10_000
VIEW_CACHE_S = 65.0  # Tableau may cache an image, and the shortest age it accepts is a minute
FORMATS = ("image", "pdf")
PAGE_SIZES = (
    *("a3", "a4", "a5", "b4", "b5", "executive", "folio", "ledger", "legal", "letter"),
    *("note", "quarto", "tabloid", "unspecified"),
)
ORIENTATIONS = ("portrait", "landscape")
RENDER_AS = ("recipient", "service_account")

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SIGNAL_STATUSES = range(129, 160)  # a shell reports signal N as 128 + N
_RESERVED_SPARK_SETTINGS = {
    "spark.master": "The environment says where it runs.",
    "spark.submit.deployMode": "The driver always runs in the cluster.",
    "spark.driver.supervise": Wording(
        "Use `retries`, so that each attempt is seen.", "Set Retries, so that each attempt is seen."
    ),
}


def _command(raw: object) -> list[str] | str:
    command = read_list(raw, text) if isinstance(raw, list | tuple) else text(raw)
    program = command if isinstance(command, str) else "".join(command[:1])
    if not program.strip():
        raise config_error(
            "the command is empty", Wording("Give a list, or one string for the shell.")
        )
    if isinstance(command, str) and "\u00a0" in command:
        # Pasted from a web page, it looks like a space but the shell does not split words at it.
        hint = Wording(
            "Retype it as a space or, if it is meant, give the command as a list.",
            "Retype it as a space or, if it is meant, run the command directly.",
        )
        raise config_error("the command holds a no-break space", hint)
    return command


def _exit_statuses(raw: object) -> list[int]:
    typed = raw.split(",") if isinstance(raw, str) else raw
    return sorted(set(read_list(typed, _exit_status)))


def _exit_status(raw: object) -> int:
    status = whole_number(raw, 1, 255, ", since 0 is success and a signal is a failure")
    if status in _SIGNAL_STATUSES:
        cause = f"a shell exits with {status} when its command is killed by signal {status - 128}"
        raise config_error(cause, "Choose another status, such as 99.")
    return status


def _variable_name(raw: object) -> str:
    typed = line(raw)
    if "=" in typed:
        raise config_error(
            'a variable\'s name cannot hold "="',
            Wording("Write it as `NAME: value`.", "Put its value in the box beside it."),
        )
    return typed


def _variable_value(raw: object) -> str | SecretRef:
    if isinstance(raw, Mapping | SecretRef):
        return SecretRef.model_validate(raw)
    return text(raw)


def _content(raw: object) -> str:
    typed = verbatim(raw)
    return typed.strip().lower() if _ID.fullmatch(typed.strip()) else typed


def _application(raw: object) -> str:
    typed = line(raw)
    if not re.match(r"/|[a-z][a-z0-9+.-]+:/", typed):
        hint = "Give a full path that every worker has, or an address such as hdfs:// or https://."
        raise config_error("a worker fetches the application, and could not find this", hint)
    if "," in typed:
        raise config_error("Spark would read the comma as parting two files", "Rename the file.")
    return typed


def _arguments(raw: object) -> list[str]:
    if not isinstance(raw, list | tuple) and len(text(raw).split()) > 1:
        hint = "Give a list, as in `args: [--day, today]`."
        raise config_error("this could be one argument or several", hint)
    return read_list(raw, text)


def _spark_setting(raw: object) -> str:
    typed = line(raw)
    if not re.fullmatch(r"spark\.[^\s=]+", typed):
        raise config_error(
            "expected a Spark setting",
            Wording(
                "Write it as `spark.executor.memory: 4g`.",
                "Give its name alone, such as spark.executor.memory.",
            ),
        )
    if typed in _RESERVED_SPARK_SETTINGS:
        raise config_error("this setting cannot be given", _RESERVED_SPARK_SETTINGS[typed])
    return typed


def _readable_by_master(conf: dict[str, str]) -> dict[str, str]:
    """Check the settings that a master would refuse without saying which one is wrong."""
    for name in ("spark.driver.memory", "spark.executor.memory"):
        if name in conf and not re.fullmatch(r"[0-9]+[kmgt]b?", conf[name], re.IGNORECASE):
            hint = "Give a whole number and a unit, such as 1536m or 4g."
            raise config_error("Spark cannot read this size", hint, at=(name,))
    for name in ("spark.driver.cores", "spark.cores.max"):
        if name in conf and not re.fullmatch("[0-9]+", conf[name]):
            raise config_error("expected a whole number", at=(name,))
    return conf


def _recipients(raw: object) -> list[str]:
    names = read_list(raw, _recipient)
    if not 0 < len(names) <= MAX_RECIPIENTS:
        raise config_error(f"a subscription goes to between 1 and {MAX_RECIPIENTS:,} people")
    return list({name.lower(): name for name in names}.values())


def _recipient(raw: object) -> str:
    typed = label(raw)
    if re.search("[,;]", typed):
        raise config_error(
            "this looks like several people",
            Wording("Give a list, as in `to: [ann, bob]`.", "Add a row for each."),
        )
    return typed


def _formats(raw: object) -> list[str]:
    if not (chosen := read_list(raw, lambda one: choice(one, FORMATS, "format"))):
        raise config_error("no format is given", Wording("Give `image`, `pdf`, or both as a list."))
    return sorted(set(chosen))


def _filter_values(raw: object) -> list[str]:
    if not (values := read_list(raw, _filter_value)):
        raise config_error("the filter has no value", "Give one, or take the filter out.")
    return values


def _filter_value(raw: object) -> str:
    typed = verbatim(raw)
    if typed.endswith("\\") or "\\," in typed:
        raise config_error("Tableau would read this backslash as the escape of a comma")
    return typed


Content = Annotated[str, BeforeValidator(_content)]
"""Tableau content, by its project path and name, or by its id."""
Mode = Annotated[Literal["full", "incremental"], one_of(("full", "incremental"), "mode")]
_Variable = Annotated[str | SecretRef, BeforeValidator(_variable_value)]
_Variables = Annotated[dict[str, _Variable], keyed_by(_variable_name)]
SparkConf = Annotated[
    dict[str, Text], keyed_by(_spark_setting), AfterValidator(_readable_by_master)
]


class Work(Model):
    """The base of the model for each kind of task."""

    kind: ClassVar[Kind]
    kind_keys: ClassVar[tuple[str, ...]]  # a task that has one of these keys is of this kind
    on_tableau: ClassVar[bool] = False

    @staticmethod
    def cached_s() -> float:
        """For how long after the data changes this work might still show the old data."""
        return 0.0


class CommandWork(Work):
    """Runs a command on a node."""

    kind = Kind.COMMAND
    kind_keys = ("command",)

    command: Annotated[list[str] | str, BeforeValidator(_command)]
    env: _Variables = Field(default={})
    cwd: Line | None = None
    skip_on_exit: Annotated[list[int], BeforeValidator(_exit_statuses)] = Field(default=[])
    writes: Writes = Field(default=[])
    watches: Table | None = None

    @model_validator(mode="after")
    def _reports_in_one_way(self) -> Self:
        if self.watches and isinstance(self.writes, DbtSpec):
            hint = "Watch the table in a command of its own."
            message = "a command cannot have both `watches` and dbt's results"
            raise config_error(message, hint, at=("watches",))
        return self


class SparkWork(Work):
    """Submits an application to a Spark cluster."""

    kind = Kind.SPARK
    kind_keys = ("spark",)

    spark: Annotated[str, BeforeValidator(_application)]
    main_class: Line | None = None
    args: Annotated[list[str], BeforeValidator(_arguments)] = Field(default=[])
    conf: SparkConf = Field(default={})
    env: _Variables = Field(default={})

    @model_validator(mode="after")
    def _only_a_jar_has_a_main_class(self) -> Self:
        path = self.spark.partition("?")[0].lower()
        if not path.endswith((".jar", ".py")):
            raise config_error("expected a .jar or a .py file", at=("spark",))
        if path.endswith(".jar") and not self.main_class:
            hint = Wording(
                "Add it, as in `main_class: com.example.Load`.",
                "Give it, such as com.example.Load.",
            )
            raise config_error("a jar needs its main class", hint, at=("main_class",))
        if path.endswith(".py") and self.main_class:
            raise config_error(
                "a Python file has no main class", "Take it out.", at=("main_class",)
            )
        return self


class ExtractWork(Work):
    """Refreshes the extract of a data source or a workbook."""

    kind = Kind.EXTRACT
    kind_keys = ("datasource", "workbook")
    on_tableau = True

    datasource: Content | None = None
    workbook: Content | None = None
    mode: Mode = "full"

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if (self.datasource is None) == (self.workbook is None):
            raise config_error(
                Wording(
                    "a refresh needs exactly one of `datasource` and `workbook`",
                    "name the data source or the workbook",
                )
            )
        return self


class FlowWork(Work):
    """Runs a Tableau Prep flow."""

    kind = Kind.FLOW
    kind_keys = ("flow",)
    on_tableau = True

    flow: Content
    mode: Mode = "full"
    outputs: Annotated[list[str], sorted_set_of(_content)] = Field(default=[])  # empty: all
    parameters: Annotated[dict[str, Text], keyed_by(_content)] = Field(default={})


class Subscription(Model):
    """What a subscription renders, and who receives it."""

    view: Content | None = None  # its workbook's path and its own name, or its id
    workbook: Content | None = None
    to: Annotated[list[str], BeforeValidator(_recipients)]
    format: Annotated[list[str], BeforeValidator(_formats)] = Field(default=["image"])
    filters: Annotated[
        dict[str, Annotated[list[str], BeforeValidator(_filter_values)]], keyed_by(verbatim)
    ] = Field(default={})
    parameters: Annotated[
        dict[str, Annotated[str, BeforeValidator(_filter_value)]], keyed_by(verbatim)
    ] = Field(default={})
    subject: Annotated[str, BeforeValidator(label)] | None = None
    message: Text = ""
    page_size: Annotated[str, one_of(PAGE_SIZES, "page size")] | None = None
    orientation: Annotated[str, one_of(ORIENTATIONS, "orientation")] | None = None
    render_as: Annotated[str, one_of(RENDER_AS, "choice")] = "recipient"

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if (self.view is None) == (self.workbook is None):
            raise config_error(
                Wording(
                    "a subscription needs exactly one of `view` and `workbook`",
                    "name the view or the workbook",
                )
            )
        if self.view and "/" not in self.view and not _ID.fullmatch(self.view):
            hint = "Write it as Project/Workbook/View, or give its id."
            raise config_error("a view is named with its workbook", hint, at=("view",))
        return self

    @model_validator(mode="after")
    def _fits_a_request_and_a_mail(self) -> Self:
        texts = [*self.filters, *self.parameters, *self.parameters.values()]
        texts += [value for values in self.filters.values() for value in values]
        if sum(map(len, texts)) > MAX_FILTER_CHARS:
            raise config_error(
                f"filters and parameters have at most {MAX_FILTER_CHARS:,} characters"
            )
        if len(self.message) > MAX_MESSAGE_CHARS:
            cause = f"a message has at most {MAX_MESSAGE_CHARS:,} characters"
            raise config_error(cause, at=("message",))
        return self

    @property
    def is_personal(self) -> bool:
        """Whether the content is rendered as each recipient, with that person's permissions."""
        return self.render_as == "recipient"


class SubscriptionWork(Work):
    """Renders a view or a workbook, and mails it."""

    kind = Kind.SUBSCRIPTION
    kind_keys = ("subscription",)
    on_tableau = True

    subscription: Subscription

    @staticmethod
    def cached_s() -> float:
        return VIEW_CACHE_S


WORK_TYPES: tuple[type[Work], ...] = (
    CommandWork,
    ExtractWork,
    FlowWork,
    SubscriptionWork,
    SparkWork,
)
"""Every kind of task. A new kind is added here, and to the `kinds` of an environment type."""

WORK_BY_KIND_KEY = {kind_key: work for work in WORK_TYPES for kind_key in work.kind_keys}


def kind_key_of(task: Mapping[str, object]) -> str:
    """The key that says what a stored task does."""
    return next(kind_key for kind_key in WORK_BY_KIND_KEY if kind_key in task)


def content_of(task: Mapping[str, Any]) -> str | None:
    """The path or id of the data source, workbook, flow or view that a stored task names."""
    named = task.get("subscription", task)
    types = ("datasource", "workbook", "flow", "view")
    return next((named[type] for type in types if type in named), None)
