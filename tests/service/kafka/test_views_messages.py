import json

import msgspec
import numpy as np
import pytest

from stream_som import Segmenter
from stream_som._native.column import Texts
from stream_som.errors import RunError, UserError
from stream_som.logs.parser import Block
from stream_som.logs.requests import Skip
from stream_som.service.kafka.views_messages import ViewsMessage, pack_views, unpack_views
from stream_som.storage import snapshot
from stream_som.traffic.views import Views
from tests.support import ROOT, as_bytes, site_lines


def views_of(lines, settings=None):
    front = Segmenter(settings).front
    return Views.concat([judged.views for judged in front.read(Block(as_bytes(lines)))])


def plain(views):
    return [part.lines() if isinstance(part, Texts) else part.tolist() for part in views]


def packed(views, max_bytes=1 << 20):
    return list(pack_views(ViewsMessage(views, 1.5, {"in": {0: 7}}), "key", max_bytes))


def edited(value, edit):
    fields = msgspec.msgpack.decode(value)
    edit(fields)
    return msgspec.msgpack.encode(fields)


@pytest.mark.parametrize("lines", [["junk"], site_lines(3000)], ids=["no rows", "many"])
def test_views_come_back_whole_from_messages_of_a_bounded_size(lines):
    views = views_of(lines)
    values = packed(views, 16_000)
    assert max(map(len, values)) <= 16_000
    messages = [unpack_views(value, "key") for value in values]
    assert plain(Views.concat([message.views for message in messages])) == plain(views)
    assert messages[-1][1:] == (1.5, {"in": {0: 7}})


def test_what_a_message_lacks_is_empty():
    def drop(fields):
        del fields["columns"]["pages"], fields["events"]["time"]

    views = views_of(site_lines(100))
    read = unpack_views(edited(packed(views)[0], drop), "key").views
    assert read.pages.lines() == b"\n" * len(views.events)
    assert not read.events["time"].any()
    assert read.visitors.lines() == views.visitors.lines()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields: fields.update(format=3), "format 3, from a later version"),
        (lambda fields: fields["skipped"].update(novel=1), "novel, from a later version"),
        (lambda fields: fields["columns"].update(novel=b""), "novel, from a later version"),
        (lambda fields: fields["columns"].update(pages=b"/\n"), "did not write"),
        (lambda fields: fields["events"].update(kind=["u1", b"\0"]), "did not write"),
        (lambda fields: fields.clear(), "did not write"),
    ],
)
def test_a_message_that_cannot_be_read_whole_is_refused(edit, message):
    with pytest.raises(RunError, match=message):
        unpack_views(edited(packed(views_of(site_lines(100)))[0], edit), "key")


def test_another_key_is_refused():
    with pytest.raises(UserError, match="another key"):
        unpack_views(packed(views_of(["junk"]))[0], "another")


def test_queued_messages_of_format_1_are_migrated():
    stored = json.loads((ROOT / "tests/stored/format-1.json").read_text())
    records = snapshot.load(ROOT / "tests/stored/format-1-topics.som")["views"][
        1:
    ]  # past the snapshot
    key = Segmenter().fingerprint
    old = Views.concat([unpack_views(value.tobytes(), key).views for _, value in records])
    new = views_of(stored["lines"], stored["settings"])
    assert len(old.events) > 10
    assert np.array_equal(old.events["time"], new.events["time"])
    assert (old.visitors.lines(), old.pages.lines()) == (new.visitors.lines(), new.pages.lines())
    assert old.skipped[Skip.ASSET] == new.skipped[Skip.ASSET] > 0
