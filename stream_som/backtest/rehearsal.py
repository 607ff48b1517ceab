"""A tiny replay that calls every kernel, for `compile_ahead`. It writes nothing."""

import gc
import os
from typing import Any

from stream_som.backtest.replay import Replay
from stream_som.logs.lines import LineCutter
from stream_som.segmenter import Segmenter

# The warm-up holds only first views, which are quick to learn from in plain Python. Enough later
# views follow for the scores.
_VISITORS, _VIEWS = 20, 250
_SETTINGS = {"map.warmup": _VISITORS, "map.rows": 2, "map.cols": 2}


def rehearse() -> dict[str, Any]:
    log = "".join(
        f"192.0.2.1 - u{view % _VISITORS} [01/Mar/2026:{view // 60:02}:{view % 60:02}:00 +0000]"
        f' "GET /topic-{view % 2}/{view % 13} HTTP/1.1" 200 512\n'
        for view in range(_VIEWS)
    )
    segmenter = Segmenter(_SETTINGS, secret="only a rehearsal")
    summary = Replay(segmenter, scored=True).run(LineCutter().feed(log.encode()), [], None)
    segmenter.assignment("u0")
    return summary


if __name__ == "__main__":
    gc.disable()  # the compiler's objects nearly all stay in use, so looking for garbage is waste
    rehearse()
    os._exit(0)  # and so is freeing them
