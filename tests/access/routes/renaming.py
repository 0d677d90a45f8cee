from tests.access.routes.editing import API, named
from tests.access.table import CHAIN, OWNER, SPARE_TASK

NO_NAME = {"name": "a/b"}  # it cannot be one, so those who may rename get 422


def renaming(home, name):
    path = home + "/{site}/{name}/rename"
    return [
        named(name, "POST", API + path, OWNER, json=NO_NAME, status=422),
        named(name, "GET", path, OWNER),
        named(name, "POST", path, OWNER, form=NO_NAME, status=422),
    ]


ROUTES = [*renaming("/tasks", SPARE_TASK), *renaming("/chains", CHAIN)]
