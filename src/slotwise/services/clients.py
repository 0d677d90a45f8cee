"""From a token to the caller that it stands for."""

from slotwise.services.access import Caller, Role, Stranger
from slotwise.services.backend import Backend
from slotwise.services.tokens import token_hash
from slotwise.store.clients import Client, find_client, save_client

FOLDER_CLIENT = "command line"


def authenticate(backend: Backend, token: str) -> Caller:
    if not token:
        raise Stranger("This needs a token: send `Authorization: Bearer TOKEN`.")
    with backend.database.read() as connection:
        client = find_client(connection, token_hash(token))
    if client is None:
        raise Stranger("The token is not one that this Slotwise knows.")
    if client.expires_at is not None and client.expires_at <= backend.database.now():
        raise Stranger("The token has expired.")
    role = Role(client.role)
    return Caller(client.name, role is Role.ADMIN, dict.fromkeys(client.sites, role))


def admit_folder_token(backend: Backend, token: str, keeper: str) -> None:
    """Every state folder's token is the one client, so a trigger's key holds through any node."""
    client = Client(token_hash(token), FOLDER_CLIENT, Role.ADMIN, keeper=keeper)
    with backend.database.write() as transaction:
        save_client(transaction, client)
