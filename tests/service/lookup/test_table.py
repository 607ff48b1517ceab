import json
import random
import tracemalloc

from stream_som.service.lookup import table as module
from stream_som.service.lookup.table import Table
from tests.service.lookup.messages import as_messages, assignment


def test_it_agrees_with_a_dict_through_updates_tombstones_and_sweeps():
    chance, table, model = random.Random(0), Table(), {}
    for batch in range(60):
        keys, values = [], []
        for _ in range(chance.randrange(80)):
            visitor, segments = f"v{chance.randrange(300)}é", chance.sample(range(9), 3)
            interests = [{"segment": s, "weight": round(0.1234 + s / 50, 4)} for s in segments]
            row = assignment(
                visitor, segments[0], views=batch + 1, interests=interests[batch % 4 :]
            )
            model[visitor] = row if chance.random() < 0.7 else None
            keys.append(visitor.encode())
            values.append(model[visitor] and json.dumps(row).encode())
        table.update(keys, values)
        table.sweep()
        assert {visitor: table.get(visitor.encode()) for visitor in model} == model
        assert table.size == sum(map(bool, model.values()))


def test_a_message_that_is_no_assignment_costs_only_itself():
    table, (keys, values) = Table(), as_messages([*map(assignment, "abcdefgh")], "visitor")
    old = assignment("h")
    del old["interests"]  # as release 0.1.0 wrote it
    values[1:6] = [b"\xff", b"{}", b'{"cell": "x"}', values[4] + b"\n" + values[4], b"[1]"]
    values[7] = json.dumps(old).encode()
    table.update(keys, values)
    assert [table.get(key) for key in keys if table.get(key)] == [
        assignment("a"),
        assignment("g"),
        assignment("h", interests=[]),
    ]
    assert table.unreadable == 5


def test_an_id_that_is_not_utf8_is_found_raw_or_as_published():
    table, row = Table(), assignment("Ren\\xe9")
    table.update([b"Ren\xe9"], [json.dumps(row).encode()])
    assert table.get(b"Ren\xe9") == table.get(b"Ren\\xe9") == row


def test_a_forgotten_id_leaves_memory(monkeypatch):
    table = Table()
    table.update(*as_messages([assignment(f"visitor-{n}") for n in range(100)], "visitor"))
    table.update([b"visitor-42"], [None])
    monkeypatch.setattr(module, "_SWEEP_SECONDS", 0)
    table.sweep()
    held = table._ids.arrays.data.tobytes()
    assert (b"visitor-42" in held, b"visitor-43" in held) == (False, True)


def test_a_visitor_costs_under_150_bytes():
    value, visitors = json.dumps(assignment("x")).encode(), 100_000
    Table().update([b"x"], [value])
    tracemalloc.start()
    table = Table()
    for first in range(0, visitors, 10_000):
        table.update([b"%016x" % n for n in range(first, first + 10_000)], [value] * 10_000)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert table.size == visitors
    assert size / visitors < 150
