"""Learns what each page is about from who reads it, and foresees what a visitor will read.

There are 32 topics. A page has a *mix* of them, and counts of its *sequels*: the topics that its
readers go on to. Each view is one lesson. It is shared among the topics that both the page and the
visitor's last few pages have, as in the biterm topic model (Yan, Guo, Lan and Cheng, 2013), and
added to the counts of all those pages. A visitor's first view therefore teaches nothing.

A new page starts from a *guess*, made from its folders and words. Those learn from a page's first
lessons only, so that they describe typical pages and not popular ones.

A visitor's *outlook* is the fading sum of their pages' sequels. It is the page-visit vector.
"""

from typing import NamedTuple

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.lanes import WIDTH, Lanes, clipped, filled, load, root, store, total
from stream_som.engine import tuning
from stream_som.engine.topics.nodes import MAX_FOLDERS, MAX_WORDS, learner_of

TOPICS = WIDTH
HISTORY = 12
"""How many of a visitor's latest views are kept, as `PAGE_REF`s, latest first."""

COUNTS, GUESS, SEQUELS = range(3)
"""The rows that each node has in `TopicArrays.learned`."""

_MOVES_EVERY = 4  # lessons. Counting moves costs as much as the rest of a lesson.


class TopicArrays(NamedTuple):
    records: Array  # of the nodes
    learned: Array  # (nodes, 3, topics)
    usage: Array  # each topic's share of recent lessons
    due: Array  # the share that it should have
    move_counts: Array  # (topic read, topic read next)
    moves: Array  # the same as shares, as of the last revision
    lessons: Array  # one element: how many there have been
    balance_limit: float
    scratch: Array  # (topics,)


@inlined
def _refined(topics: TopicArrays, node: int, mix: Lanes, weight: float) -> Lanes:
    """A node's own counts, with `mix` counting for `weight` views more."""
    lessons = float(topics.records[node].lessons)
    return (load(topics.learned[node, COUNTS]) + mix * weight) * (1.0 / (lessons + weight))


@inlined
def mix_of(topics: TopicArrays, node: int) -> Lanes:
    return _refined(
        topics, node, load(topics.learned[node, GUESS]), topics.records[node].guess_views + 1e-9
    )


@inlined
def is_young(topics: TopicArrays, node: int) -> bool:
    return bool(topics.records[node].lessons < tuning.YOUNG_VIEWS)


@inlined
def _telling(mix: Lanes) -> float:
    """How far a mix is from even: Pearson's chi-squared."""
    return max(TOPICS * total(mix * mix) - 1.0, 0.0)


@helper
def guess(topics: TopicArrays, node: int) -> None:
    """Guess a page's mix: folder by folder, then with its words, each by how much it tells."""
    record, mix = topics.records[node], filled(1.0 / TOPICS)
    for k in range(MAX_FOLDERS):
        if record.folders[k]:
            mix = _refined(topics, record.folders[k], mix, tuning.FEATURE_VIEWS)
    weights = _telling(mix) + tuning.OPENNESS
    blend = mix * weights
    for k in range(MAX_WORDS):
        if record.words[k]:
            word = _refined(topics, record.words[k], mix, tuning.FEATURE_VIEWS)
            blend, weights = blend + word * _telling(word), weights + _telling(word)
    mix = blend * (1.0 / weights)
    store(topics.learned[node, GUESS], mix)
    # The more a guess tells, the more it is trusted. So a day's stories make no topic of their own.
    record.guess_views = tuning.GUESS_VIEWS + tuning.GUESS_TRUST * _telling(mix)


@inlined
def _add(row: Array, held: float, amounts: Lanes, weight: float, most: float) -> float:
    """Add to counts that sum to `held`. Past `most`, they fade. Returns their new sum."""
    fade = min(most / (held + weight), 1.0)
    store(row, (load(row) + amounts * weight) * fade)
    return (held + weight) * fade


@inlined
def _teach(topics: TopicArrays, node: int, shares: Lanes, weight: float) -> None:
    if node:
        record, row = topics.records[node], topics.learned[node, COUNTS]
        record.lessons = _add(row, float(record.lessons), shares, weight, tuning.TOPIC_MEMORY)


@helper
def _teach_parts(topics: TopicArrays, page: int, shares: Lanes, weight: float) -> None:
    for k in range(MAX_FOLDERS):
        _teach(topics, topics.records[page].folders[k], shares, weight)
    for k in range(MAX_WORDS):
        _teach(topics, topics.records[page].words[k], shares, weight)


@inlined
def _sharpened(mix: Lanes) -> Lanes:
    """To the power 1.5, which makes a page settle on few topics."""
    mix = mix + tuning.OPENNESS
    return mix * root(mix)


@inlined
def _shared(mix: Lanes, others: Lanes) -> Lanes:
    """A lesson's share for each topic, from a page's mix and what the pages around it say."""
    shares = (mix + tuning.OPENNESS) * others
    return shares * (1.0 / total(shares))


@inlined
def _balance(topics: TopicArrays) -> Lanes:
    """Favours the topics that are little used, or a news site's would stand for days."""
    usage = clipped(
        load(topics.usage) / load(topics.due), 1 / topics.balance_limit, topics.balance_limit
    )
    return filled(1.0) / (usage * usage * usage * usage)


@inlined
def learn(topics: TopicArrays, node: int, earlier: Array, weight: float) -> None:
    """One lesson: a visitor who has read the `earlier` pages now reads the page of `node`."""
    records, earlier = topics.records, earlier[: tuning.CONTEXT_VIEWS]
    context, context_weight, nearness = filled(0.0), 0.0, 1.0
    for ref in earlier:
        other = learner_of(records, ref)
        if other and (other != node or records[ref.node].learns_as != ref.node):
            context = context + mix_of(topics, other) * nearness
            context_weight += nearness
        nearness *= tuning.CONTEXT_FADE
    if not context_weight:
        return
    context, mix, balance = context * (1.0 / context_weight), mix_of(topics, node), _balance(topics)

    shares = _shared(mix, _sharpened(context) * balance)
    if is_young(topics, node):
        _teach_parts(topics, node, shares, weight)
    _teach(topics, node, shares, weight)
    usage = load(topics.usage)
    store(topics.usage, usage + (shares - usage) * (weight / tuning.BALANCE_VIEWS))

    told, part = _sharpened(mix) * balance, weight / context_weight
    for ref in earlier:
        other = learner_of(records, ref)
        if other and (other != node or records[ref.node].learns_as != ref.node):
            record, row = records[other], topics.learned[other, SEQUELS]
            record.sequels = _add(row, float(record.sequels), mix, part, tuning.SEQUEL_MEMORY)
            _teach(topics, other, _shared(mix_of(topics, other), told), part)
        part *= tuning.CONTEXT_FADE

    topics.lessons[0] += 1
    if topics.lessons[0] % _MOVES_EVERY == 0:
        # Squared, or the traces of a small topic in all other pages would outweigh its own.
        main = context * context
        store(topics.scratch, main * (weight / total(main)))
        for topic in range(TOPICS):
            row = topics.move_counts[topic]
            store(row, load(row) + mix * topics.scratch[topic])


@inlined
def times_matrix(vector: Lanes, matrix: Array, scratch: Array) -> Lanes:
    store(scratch, vector)
    even = odd = filled(0.0)  # two sums, so that one addition need not wait for the last
    for k in range(0, TOPICS, 2):
        even = even + load(matrix[k]) * scratch[k]
        odd = odd + load(matrix[k + 1]) * scratch[k + 1]
    return even + odd


@inlined
def outlook(
    topics: TopicArrays, history: Array, fade: float, own_topics: float, stand_ins: Array
) -> Lanes:
    """The topics that a visitor is likely to read next, as shares.

    `own_topics` of it comes from the pages' own mixes, and the rest from their sequels.
    A page with few readers borrows the usual sequels of its topics. `stand_ins` has, by segment,
    the outlook that counts for a page which has been evicted.
    """
    known, borrowed, recency = filled(1e-9), filled(0.0), 1.0
    for ref in history:
        if not ref.node:
            break
        node = learner_of(topics.records, ref)
        if node:
            weight, own = recency, own_topics
            if topics.records[ref.node].is_navigation:  # it hardly counts, and ages no other page
                weight, own, recency = weight * tuning.NAVIGATION_WEIGHT, 0.0, recency / fade
            mix, sequels = mix_of(topics, node), float(topics.records[node].sequels)
            part = weight * (1.0 - own) / (sequels + tuning.SEQUEL_DOUBT)
            known = known + mix * (weight * own) + load(topics.learned[node, SEQUELS]) * part
            borrowed = borrowed + mix * (part * tuning.SEQUEL_DOUBT)
        else:
            known = known + load(stand_ins[ref.slot]) * recency
        recency *= fade
    known = known + times_matrix(borrowed, topics.moves, topics.scratch)
    return known * (1.0 / total(known))
