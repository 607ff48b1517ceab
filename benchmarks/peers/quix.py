"""The same job on Quix Streams with MiniSom, exactly once. Arguments: broker, topics, folder."""

import sys

from quixstreams import Application, State

from benchmarks.peers.plain import WIDTH, Plain

address, source, sink, folder = sys.argv[1:]
app = Application(
    address,
    consumer_group=sink,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    state_dir=folder,
    commit_interval=1.0,
    loglevel="ERROR",
)
plain = Plain()


def assign(line: str, state: State) -> dict | None:
    """The input is keyed by client, which spares Quix a repartition."""
    if not (view := plain.page_view(line)):
        return None
    counts, cell = state.get("profile", [[0] * WIDTH, -1])
    counts[view[1]] += 1
    assignment = plain.learn(view[0], counts)
    state.set("profile", [counts, assignment["cell"]])
    return assignment if assignment["cell"] != cell else None


lines = app.dataframe(app.topic(source, value_deserializer="str"))
lines.apply(assign, stateful=True).filter(bool).to_topic(app.topic(sink))
app.run()
