"""Lets a middleware limit and read a request's body before the route gets it."""

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive


def limit_body(receive: Receive, max_bytes: int, message: str) -> Receive:
    """Counts the bytes as they arrive, because a chunked body does not declare its length."""
    received_bytes = 0

    async def receive_and_count() -> Message:
        nonlocal received_bytes
        event = await receive()
        received_bytes += len(event.get("body", b""))
        if received_bytes > max_bytes:
            raise HTTPException(413, message)
        return event

    return receive_and_count


def replay_body(body: bytes, receive: Receive) -> Receive:
    """Gives the route a body that the middleware has already read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
