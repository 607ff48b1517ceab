import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_som import Segmenter
from stream_som._native import memo
from stream_som._native.column import byte_array
from stream_som._native.index import StringIndex
from stream_som._native.scan import digest_of
from tests.support import QUICK, site_lines

strings = st.binary(max_size=20).filter(lambda data: b"\n" not in data)


@given(st.lists(st.tuples(strings, st.booleans()), unique_by=lambda pair: pair[0], min_size=1))
def test_kept_strings_are_numbered_in_order(pairs):
    index = StringIndex()
    index.restore({"lines": byte_array(b"".join(string + b"\n" for string, _ in pairs))})
    index.keep(np.array([wanted for _, wanted in pairs]))
    kept = [string for string, wanted in pairs if wanted]
    assert [index.number_of(s) for s, _ in pairs] == [
        kept.index(s) if wanted else None for s, wanted in pairs
    ]


def test_emptying_the_caches_changes_no_result(monkeypatch):
    lines = site_lines(4000)
    expected = Segmenter(QUICK).process(lines)
    monkeypatch.setattr(memo, "MAX_ENTRIES", 3)
    segmenter = Segmenter(QUICK)
    assert [
        row for at in range(0, 4000, 200) for row in segmenter.process(lines[at : at + 200])
    ] == expected


def test_the_hash_that_snapshots_hold_never_changes():
    assert [digest_of(byte_array(text), 0) for text in (b"", b"/news", b"/news/today.html")] == [
        -6082794276798405003,
        -244081107736281327,
        -4400530621799913222,
    ]


@given(st.lists(st.tuples(*[st.text("ab", max_size=20)] * 2), min_size=1))
def test_a_memo_tells_keys_apart_wherever_their_fields_divide(pairs):
    pairs += [(first + second, "") for first, second in pairs] + pairs
    ends = np.cumsum([len(field) for pair in pairs for field in pair])
    spans = np.stack([np.append(0, ends[:-1]), ends], axis=1).reshape(-1, 2, 2).astype(np.int32)
    asked = []

    def compute(keys):
        new = list(zip(keys[::2], keys[1::2], strict=True))
        asked.extend(new)
        return memo.Results(np.array([pairs.index(pair) for pair in new], int), [keys[1::2]])

    text = byte_array("".join(map("".join, pairs)).encode())
    known = memo.Memo([0, 1], compute)
    entries = known(text, spans, np.arange(len(pairs)))
    assert known.texts(entries).series().to_list() == [second for _, second in pairs]
    assert known.facts[entries].tolist() == [pairs.index(pair) for pair in pairs]
    assert asked == list(dict.fromkeys(pairs))
