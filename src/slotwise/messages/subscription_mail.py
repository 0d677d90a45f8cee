"""A subscription's mail to one person."""

import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from email.message import EmailMessage
from typing import Any, cast

from slotwise.core.model.clock import Instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.messages.message import TEMPLATES
from slotwise.store.notifications.mailings import Attachment

_STORED_AS = "letter"  # the key that marks a stored message as a subscription's


@dataclass(frozen=True, slots=True)
class SubscriptionMail:
    at: Instant
    subject: str
    text: str  # the task's own message
    link: str | None
    task: str
    run_id: int
    recipient: str  # as the task names them
    files: tuple[Attachment, ...] = field(default=(), repr=False)
    owner: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def stored(self) -> dict[str, Any]:
        """The mail as JSON, without its files, which are stored beside it."""
        return {_STORED_AS: {name: v for name, v in asdict(self).items() if name != "files"}}

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> "SubscriptionMail | None":
        """The stored mail, or None if the message is not a subscription's."""
        return SubscriptionMail(**stored[_STORED_AS]) if _STORED_AS in stored else None

    def undelivered(self, cause: str, now: Instant) -> Notice:
        site, detail = self.task.partition("/")[0], f"{self.recipient} did not get it. {cause}"
        return Notice(
            Cause.UNDELIVERED, now, detail, None, site, self.task, self.run_id, self.owner
        )

    def write_into(self, mail: EmailMessage) -> None:
        """Images are shown in the text, and other files are attached."""
        images = {
            f"{number}.{self.id}@slotwise": file
            for number, file in enumerate(self.files)
            if file.media_type.startswith("image/")
        }
        mail.set_content(TEMPLATES.get_template("subscription.txt").render(subscription_mail=self))
        html = TEMPLATES.get_template("subscription.html").render(
            subscription_mail=self, images=images
        )
        mail.add_alternative(html, subtype="html")
        page = cast(EmailMessage, mail.get_body(["html"]))
        for content_id, file in images.items():
            shown: dict[str, Any] = {"cid": f"<{content_id}>", "disposition": "inline"}
            page.add_related(file.data, *file.media_type.split("/"), filename=file.name, **shown)
        for file in self.files:
            if file not in images.values():
                mail.add_attachment(file.data, *file.media_type.split("/"), filename=file.name)
