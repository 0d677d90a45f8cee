"""Who may sign in through Tableau."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from slotwise.config.environments import TableauEnvironment, environment_spec
from slotwise.config.keys import SETTINGS, Documents
from slotwise.config.model import Model
from slotwise.config.values import Name, each, label


class Access(Model):
    tableau_sign_in: bool = True
    tableau: Name | None = None  # an environment; needed only to choose between several Tableaus
    admins: Annotated[list[str], BeforeValidator(lambda raw: sorted(set(each(raw, label))))] = (
        Field(default=[])
    )


def access_of(documents: Documents) -> Access:
    return Access.model_validate(documents.get(SETTINGS, {}).get("access"))


def sign_in_environments(documents: Documents) -> dict[str, TableauEnvironment]:
    """Those on the one Tableau that vouches for people: on two, one name could be two people."""
    access = access_of(documents)
    specs = {
        key.name: environment_spec(body)
        for key, body in documents.items()
        if key.section == "environment" and access.tableau_sign_in
    }
    on_tableau = {name: it for name, it in specs.items() if isinstance(it, TableauEnvironment)}
    urls = {it.url for name, it in on_tableau.items() if access.tableau in (None, name)}
    names = sorted(on_tableau, key=lambda name: (name != access.tableau, name))
    return {name: on_tableau[name] for name in names if urls == {on_tableau[name].url}}
