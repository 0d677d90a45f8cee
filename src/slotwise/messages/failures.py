"""Why a message was not sent. The text gives the cause and the mend, and never a secret."""


class NotSent(Exception):
    pass


class MailServerDown(NotSent):
    """No mail can be sent just now, whoever it is for."""


class Deferred(NotSent):
    """This address or channel may take it later."""


class Refused(NotSent):
    """This address will never take it."""
