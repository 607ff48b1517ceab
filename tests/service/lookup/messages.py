"""Messages of the output topics, written by hand."""

import json


def assignment(visitor, segment=4, **fields):
    return {
        "visitor": visitor,
        "time": "2026-03-01T09:30:12Z",
        "cell": 37,
        "row": 3,
        "col": 7,
        "segment": segment,
        "segment_name": f"then {segment}",
        "distance": 0.2137,
        "views": 6,
        "interests": [{"segment": segment, "weight": 0.6}],
        **fields,
    }


def live(id_, name, **fields):
    return {"id": id_, "name": name, "status": "live", **fields}


def retired(id_, successor):
    return {"id": id_, "name": f"then {id_}", "status": "retired", "successor": successor}


def as_messages(entries, key):
    return [str(e[key]).encode() for e in entries], [json.dumps(e).encode() for e in entries]
