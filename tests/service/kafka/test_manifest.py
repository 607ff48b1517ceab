import pytest

from stream_som.errors import RunError
from stream_som.service.kafka import manifest
from stream_som.storage import snapshot
from tests.support import ROOT


def test_format_1_is_migrated_and_todays_comes_back():
    _, stored = snapshot.load(ROOT / "tests/stored/format-1-topics.som")["state"][-1]
    old = manifest.decode(stored.tobytes())
    assert (old.bytes, old.views_offset, old.chunks_offset) == (39441, 1, 0)
    assert (old.input_topic, old.output_topic, old.output_mended) == ("", "g5e4b579a-out", True)
    assert manifest.decode(manifest.encode(old)) == old


@pytest.mark.parametrize(
    ("value", "message"),
    [(b'{"format": 3}', "upgrade"), (b"{}", "did not write"), (b"[", "did not write")],
)
def test_any_other_is_refused(value, message):
    with pytest.raises(RunError, match=message):
        manifest.decode(value)
