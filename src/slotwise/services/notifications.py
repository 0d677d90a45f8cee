"""Trying out the way that messages are sent."""

from slotwise.messages.trial import send_trial
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import View


class Trial(View):
    message: str


def send_test(backend: Backend, caller: Caller, address: str | None) -> Trial:
    access.require_admin(caller, "send a test message")
    return Trial(message=send_trial(backend.pictures.definitions().documents, address))
