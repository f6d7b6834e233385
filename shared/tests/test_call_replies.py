"""A tool call's HTTP reply."""

import asyncio
import json

from mcp_types import ProgressNotification

from labrack_shared.protocol.call_replies import CallReply

STEP = ProgressNotification.model_validate({"params": {"progressToken": 7, "progress": 1}})
ANSWER = b'{"jsonrpc":"2.0","id":1,"result":null}'


def exchange(work, incoming=(), **options):
    """The media type and the body that were sent, if any."""
    sent = []

    async def main():
        queue = asyncio.Queue()
        for message in incoming:
            queue.put_nowait(message)

        async def send(message):
            sent.append(message)

        reply = CallReply(queue.get, send, **options)
        await reply.answer(1, work(reply, sent))
        await reply.notify(STEP)  # Too late to be sent.

    asyncio.run(asyncio.wait_for(main(), 30))
    if not sent:
        return None
    assert not sent[-1].get("more_body")
    return dict(sent[0]["headers"])[b"content-type"], b"".join(m["body"] for m in sent[1:])


def test_a_call_without_news_is_answered_in_json():
    assert exchange(lambda *_: asyncio.sleep(0)) == (b"application/json", ANSWER)


def test_a_notification_makes_it_a_stream():
    kind, body = exchange(lambda reply, _: reply.notify(STEP))
    events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: ")]
    progress = {"method": "notifications/progress", "params": {"progressToken": 7, "progress": 1}}
    assert (kind, events) == (
        b"text/event-stream",
        [{"jsonrpc": "2.0", **progress}, json.loads(ANSWER)],
    )


def test_a_silent_call_keeps_its_connection_open():
    async def until_pinged_twice(_, sent):
        while len(sent) < 3:
            await asyncio.sleep(0.001)

    kind, body = exchange(until_pinged_twice, ping_seconds=0.001)
    assert kind == b"text/event-stream" and body.startswith(b": ping\r\n\r\n: ping\r\n\r\n")
    assert body.endswith(b"event: message\r\ndata: %b\r\n\r\n" % ANSWER)


def test_a_call_is_stopped_when_its_client_hangs_up():
    assert exchange(lambda *_: asyncio.Event().wait(), [{"type": "http.disconnect"}]) is None
