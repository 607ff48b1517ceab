"""What has been learned about pages, and how a young model learns it again from the start.

One pass over a few thousand views is too little, and a random start gives unsteady answers. So a
young model is *fitted* each time its views have doubled: the most read pages are grouped by
their readers, each group seeds a topic, and the visitors' histories are then read a few times.
"""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import kernel
from stream_som._native.state import State, Stateful, require
from stream_som.engine import tuning
from stream_som.engine.topics.features import PageTexts, Workspace, find_pages
from stream_som.engine.topics.learner import (
    COUNTS,
    GUESS,
    SEQUELS,
    TOPICS,
    TopicArrays,
    guess,
    is_young,
    learn,
)
from stream_som.engine.topics.nodes import (
    MAX_FOLDERS,
    MAX_NODES,
    MAX_WORDS,
    NODE,
    PAGE_REF,
    TICK_VIEWS,
    Kind,
    Nodes,
    learner_of,
)
from stream_som.engine.ward import ward

_RAREST_SEED = 3000  # one view in so many. A rarer node's neighbours are mostly chance.
_DUE_VIEWS = 10_000  # enough to measure the topics' shares
_COMMON = 0.3  # a folder or word on more of the pages than this seeds no topic


class Topics(Stateful):
    saved = ("nodes", "usage", "due", "balance_limit", "move_counts", "moves", "lessons")

    def __init__(self) -> None:
        self.nodes = Nodes()
        self.learned = np.zeros((MAX_NODES, 3, TOPICS), np.float32)
        self.usage = np.full(TOPICS, 1 / TOPICS, np.float32)
        self.due = self.usage.copy()
        self.balance_limit = tuning.BALANCE_LIMIT
        self.move_counts = np.zeros((TOPICS, TOPICS), np.float32)
        self.moves = np.eye(TOPICS, dtype=np.float32)
        self.lessons = np.zeros(1, np.int64)
        self._work, self._spare = Workspace.new(), np.zeros(1, NODE)

    @property
    def arrays(self) -> TopicArrays:
        return TopicArrays(
            self.nodes.records,
            self.learned,
            self.usage,
            self.due,
            self.move_counts,
            self.moves,
            self.lessons,
            self.balance_limit,
            np.empty(TOPICS, np.float32),
        )

    def find(self, texts: PageTexts, views: Array, age: int, categories_bind: bool) -> Array:
        """The page node of each view. If there are fewer than views, call `make_room`."""
        pages = np.empty(len(views), np.uint16)
        nodes = self.nodes.arrays
        done = find_pages(nodes, texts, views, age, categories_bind, self._work, self._spare, pages)
        return pages[:done]

    def make_room(self) -> None:
        self.free(self.nodes.least_read())

    def free(self, nodes: Array) -> None:
        self.learned[nodes] = 0.0
        self.nodes.free(nodes)

    def revise(self) -> None:
        counts = self.move_counts + 1e-3 * np.eye(TOPICS, dtype=np.float32)
        self.moves[:] = counts / counts.sum(axis=1, keepdims=True)
        self.move_counts *= min(tuning.MOVES_MEMORY / counts.sum(), 1.0)

    def fit(self, histories: Array, age: int, *, for_newcomers: bool) -> None:
        """Learn everything again from some visitors.

        A new audience is still small, or a crowd, and even topics would blur it with others. So
        `for_newcomers`, a topic is due only what its seeds bring, and balance is then kept loosely.
        """
        used, learned = self.nodes.used, self.learned[: len(self.nodes.used)]
        histories = histories[histories["node"][:, 1] > 0]
        views, lessons = self._evidence(histories), _lessons(histories, age, for_newcomers)
        seeds, groups = self._seeds(histories, views)
        learned[:], used["guess_views"], self.due[:] = 0.0, 0.0, 1 / TOPICS
        weights = views[seeds, None] + 1 / tuning.SWEEP_CARRY
        learned[seeds, COUNTS] = _spread(groups, views[seeds]) * weights
        used["lessons"] = learned[:, COUNTS].sum(axis=1)
        self.balance_limit = tuning.BALANCE_LIMIT
        if for_newcomers:
            _sweep(self.arrays, histories, lessons[:0], len(used))
            due = self.mixes(histories["node"][tuple(lessons[:_DUE_VIEWS].T)]).sum(axis=0) + 1
            large = due >= due.mean()
            self.due[:] = np.where(large, due[large].mean(), due) / due.sum()
        self.usage[:] = self.due
        once = np.flatnonzero((views == 1) & (used["kind"] == Kind.PAGE))
        for _ in range(tuning.NEWCOMER_SWEEPS if for_newcomers else tuning.SWEEPS):
            learned[:, COUNTS] *= tuning.SWEEP_CARRY
            used["lessons"] *= tuning.SWEEP_CARRY
            learned[:, SEQUELS] = used["sequels"] = self.move_counts[:] = 0.0
            _sweep(self.arrays, histories, lessons, len(used))
            # A page with one reader would only repeat what that visitor has taught it.
            learned[once, COUNTS] = learned[once, SEQUELS] = 0.0
            used["lessons"][once] = used["sequels"][once] = 0.0
        self.balance_limit = tuning.LOOSE_BALANCE_LIMIT if for_newcomers else tuning.BALANCE_LIMIT
        self.revise()

    def plant(self, pages: Array, topics: Array, moves: Array) -> None:
        """Take it as learned that each page, with its folders and words, has one topic."""
        parts, used = self.nodes.parts(pages), self.nodes.used
        learned = self.learned[: len(used)]
        # A page says more of its own folder than of those above it.
        deepest = 1 + np.maximum(np.count_nonzero(parts[:, 1 : 1 + MAX_FOLDERS], axis=1) - 1, 0)
        above = (np.arange(parts.shape[1]) > 0) & (np.arange(parts.shape[1]) < deepest[:, None])
        np.add.at(
            learned[:, COUNTS],
            (parts, topics[:, None]),
            np.where(above, 1.0, tuning.TOPIC_MEMORY / 3) * (parts > 0),
        )
        # Such a page has no readers of its own, apart from those of its folder or word.
        own = np.where(
            deepest > 1, parts[np.arange(len(pages)), deepest], parts[:, 1 + MAX_FOLDERS]
        )
        used["learns_as"][pages] = np.where(own > 0, own, pages)
        used["lessons"] = learned[:, COUNTS].sum(axis=1)
        self.move_counts[:] = tuning.TOPIC_MEMORY * moves
        _sweep(self.arrays, np.zeros((0, 1), PAGE_REF), np.zeros((0, 2), np.int64), len(used))
        self.revise()

    def mixes(self, pages: Array) -> Array:
        """What `learner.mix_of` gives, for many pages."""
        nodes = self.nodes.records["learns_as"][pages]
        guessed = self.nodes.records["guess_views"][nodes, None] * self.learned[nodes, GUESS]
        counts = self.learned[nodes, COUNTS] + guessed + 1e-9
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def _evidence(self, histories: Array) -> Array:
        """For a page, its views. For a folder or word, how many pages beyond one share it."""
        pages = self.nodes.records["learns_as"][self.nodes.alive(histories)].ravel()
        views = np.bincount(pages, minlength=len(self.nodes.used))
        read = np.flatnonzero(views[1:]) + 1
        sharing = np.bincount(self.nodes.parts(read)[:, 1:].ravel(), minlength=len(views))
        views += np.where(sharing > _COMMON * len(read), 0, np.maximum(sharing - 1, 0))
        views[0] = 0
        return views

    def _seeds(self, histories: Array, views: Array) -> tuple[Array, Array]:
        """The busiest nodes, grouped by what is read near them and near that."""
        busiest = np.argsort(-views, kind="stable")[
            : min(tuning.SEEDS, np.count_nonzero(views * _RAREST_SEED > views.sum()))
        ]
        if not len(busiest):
            return busiest, busiest
        place = np.full(len(views), -1)
        place[busiest] = np.arange(len(busiest))
        near = np.eye(len(busiest), dtype=np.float32) / 10
        places = np.empty((histories.shape[1], 2 + MAX_FOLDERS + MAX_WORDS), np.int64)
        _count_neighbours(self.nodes.records, histories, place, places, near)
        near /= near.sum(axis=1, keepdims=True)
        near += np.einsum("ab,bc->ac", near, near)
        return busiest, ward(np.sqrt(near), views[busiest], TOPICS)

    def state(self) -> State:
        return super().state() | {"learned": self.learned[: len(self.nodes.used)]}

    def restore(self, state: State) -> None:
        super().restore(state)
        learned = self.learned[: len(self.nodes.used)]
        if state["learned"] is not None:
            require(np.shape(state["learned"]) == learned.shape, "learned has the wrong size")
            learned[:] = state["learned"]


def _lessons(histories: Array, age: int, shuffled: bool) -> Array:
    """The row and place of each view, as they happened, so that balance holds at all times."""
    lessons = np.argwhere(histories["node"] > 0)[::-1].copy()
    if shuffled:
        return np.random.default_rng(age).permutation(lessons)
    ticks_ago = (age // TICK_VIEWS - histories["tick"][tuple(lessons.T)].astype(int)) % 256
    return lessons[np.argsort(-ticks_ago, kind="stable")]


def _spread(groups: Array, weights: Array) -> Array:
    """A mix for each seed. With fewer groups than topics, the heaviest get several each.

    A topic left empty would be filled by every page at once, and would blur them all.
    """
    sizes = np.bincount(groups, weights, minlength=1)
    owners = list(range(len(sizes)))
    while len(owners) < TOPICS:
        owners.append(int(np.argmax(sizes / np.bincount(owners))))
    mixes = groups[:, None] == np.array(owners)
    return np.asarray(mixes / mixes.sum(axis=1, keepdims=True))


@kernel
def _sweep(topics: TopicArrays, histories: Array, lessons: Array, nodes: int) -> None:
    """Learn from views, each given by its row and place in `histories`. Then guess every page."""
    for k in range(len(lessons)):
        history, lag = histories[lessons[k, 0]], lessons[k, 1]
        node = learner_of(topics.records, history[lag])
        if node:
            if is_young(topics, node) or not topics.records[node].guess_views:
                guess(topics, node)
            learn(topics, node, history[lag + 1 :], 1.0)
    for page in range(nodes):
        if topics.records[page].kind in (Kind.PAGE.value, Kind.CATEGORY.value):
            guess(topics, page)


@kernel
def _count_neighbours(
    records: Array, histories: Array, place: Array, places: Array, near: Array
) -> None:
    """Count how often the nodes that have a `place` are read near each other.

    `places` is room for a row a view: how many places it has, and then those.
    """
    for history in histories:
        for lag in range(len(history)):
            node, own = learner_of(records, history[lag]), places[lag]
            record, own[0] = records[node], 0
            for k in range(1 + MAX_FOLDERS + MAX_WORDS if node else 0):
                part = (
                    node
                    if k == 0
                    else record.folders[k - 1]
                    if k <= MAX_FOLDERS
                    else record.words[k - 1 - MAX_FOLDERS]
                )
                if place[part] >= 0:
                    own[0] += 1
                    own[own[0]] = place[part]
            nearness = 1.0
            for later in range(lag - 1, max(lag - 1 - tuning.CONTEXT_VIEWS, -1), -1):
                for a in own[1 : own[0] + 1]:
                    for b in places[later, 1 : places[later, 0] + 1]:
                        near[a, b] += nearness
                        near[b, a] += nearness
                nearness *= tuning.CONTEXT_FADE
