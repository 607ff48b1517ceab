"""Groups sections that share their readers into themes. A segment is a theme's cells.

This looks at the traffic and never at the map, so it does not depend on the seed. It starts from
the grouping in force and changes it only on clear evidence.
"""

from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array

NO_THEME = -1

_APART = 0.5  # two groups with less affinity than this have different readers
_TOGETHER = 0.8
_RESERVE = 2  # themes kept free for audiences that turn up later
_MIN_VIEWS = 20.0


class Readers(NamedTuple):
    pairs: Array  # symmetric counts of how often two sections share a visitor
    views: Array


class _Split(NamedTuple):
    gain: float
    leaving: Array


def regroup(overall: Readers, now: Readers, themes: Array, most: int, min_share: float) -> Array:
    """New themes for sections. A theme splits only into halves that are read apart `now`."""
    if not len(themes):
        return themes
    pairs, views = overall
    least, newcomers = max(min_share * views.sum(), _MIN_VIEWS), themes == NO_THEME
    themes = _settled(pairs, views, _renumbered(themes))
    for _ in range(2 * most):
        sizes, blocks = np.bincount(themes, views), _blocks(pairs, themes)
        affinity = _affinity(blocks)
        losses = _merge_losses(_by_theme(pairs, themes))
        cheapest = np.unravel_index(np.argmin(losses), losses.shape)
        if len(sizes) > 1 and sizes.min() < least / 3:
            small = int(np.argmin(sizes))
            themes = _merged(themes, small, int(np.argmin(losses[small])))
        elif affinity.max() > _TOGETHER:
            themes = _merged(themes, *np.unravel_index(np.argmax(affinity), affinity.shape))
        elif len(sizes) > most:
            themes = _merged(themes, *cheapest)
        else:
            splits = (_best_split(pairs, now, themes == t, least) for t in range(len(sizes)))
            gain, leaving = max(splits, key=lambda split: split.gain)
            free = most - len(sizes)
            # The last places go only to a theme worth clearly more than the weakest there is.
            if gain <= (0.0 if free > min(_RESERVE, most // 4) else 2 * losses[cheapest]):
                break
            themes = themes.copy()
            themes[leaving] = len(sizes)
            themes = _settled(pairs, views, themes)
    while themes.max() >= most:
        losses = _merge_losses(_by_theme(pairs, themes))
        themes = _merged(themes, *np.unravel_index(np.argmin(losses), losses.shape))
    return np.where(_strangers(pairs, views, themes, newcomers), NO_THEME, themes)


def _strangers(pairs: Array, views: Array, themes: Array, newcomers: Array) -> Array:
    """Minor newcomers whose readers favour their theme no more than anyone does."""
    sizes, mass = _by_theme(views, themes)[themes], pairs.sum(axis=1)
    # Newcomers cannot vouch for each other, unless the theme is mostly theirs.
    vouches = ~newcomers | (2 * _by_theme(views * newcomers, themes)[themes] > sizes)
    hosts = (themes[:, None] == themes) & vouches & ~np.eye(len(themes), dtype=bool)
    by_chance = mass * (hosts * mass).sum(axis=1) / (mass.sum() + 1e-9)
    return np.asarray(newcomers & ((pairs * hosts).sum(axis=1) < by_chance) & (views < 0.3 * sizes))


def focus(pairs: Array, themes: Array) -> Array:
    """How much each section tells of the themes that its readers read, in nats."""
    if not len(themes):
        return np.zeros(0)
    counts = _by_theme(pairs, _renumbered(themes)).T
    overall = (counts.sum(axis=0) + 1e-9) / (counts.sum() + 1e-9)
    shares = (counts + overall) / (counts.sum(axis=1, keepdims=True) + 1)
    return np.asarray((shares * np.log(shares / overall)).sum(axis=1))


def _renumbered(themes: Array) -> Array:
    known = themes != NO_THEME
    result = np.full(len(themes), NO_THEME if known.any() else 0)
    result[known] = np.unique(themes[known], return_inverse=True)[1]
    return result


def _merged(themes: Array, first: int | np.integer, second: int | np.integer) -> Array:
    return _renumbered(np.where(themes == first, second, themes))


def _by_theme(rows: Array, themes: Array) -> Array:
    return np.array([rows[themes == theme].sum(axis=0) for theme in range(themes.max() + 1)])


def _blocks(pairs: Array, themes: Array) -> Array:
    return _by_theme(_by_theme(pairs, themes).T, themes)


def _affinity(blocks: Array) -> Array:
    """1 for themes read by the same people, and 0 for themes with no reader in common."""
    own = np.sqrt(np.diag(blocks) + 1.0)
    affinity = blocks / np.outer(own, own)
    np.fill_diagonal(affinity, 0.0)
    return np.asarray(affinity)


def _cost(rows: Array) -> Array:
    """The nats needed to say what each row's readers read."""
    total = rows.sum(axis=-1)
    return np.asarray(total * np.log(total + 1e-12) - (rows * np.log(rows + 1e-12)).sum(axis=-1))


def _merge_losses(rows: Array) -> Array:
    alone = _cost(rows)
    losses = _cost(rows[:, None] + rows[None]) - alone[:, None] - alone[None]
    np.fill_diagonal(losses, np.inf)
    return np.asarray(losses)


def _settled(pairs: Array, views: Array, themes: Array) -> Array:
    """Move new and minor sections to the theme whose readers favour them most."""
    others = pairs - np.diag(np.diag(pairs))
    mass, every = pairs.sum(axis=1), np.arange(len(themes))
    for _ in range(4):
        inside = themes[:, None] == np.arange(themes.max() + 1)
        shared = _by_theme(others, themes).T
        lift = shared / (_by_theme(mass, themes) - inside * mass[:, None] + 1.0)
        best = lift.argmax(axis=1)
        sizes = _by_theme(views, themes)
        clearly = (lift[every, best] > 1.5 * lift[every, themes]) & (shared[every, best] >= 3)
        moving = (themes == NO_THEME) | (clearly & (views < 0.3 * sizes[themes]))
        if not moving.any():
            break
        themes = _renumbered(np.where(moving, best, themes))
    return themes


def _best_split(pairs: Array, now: Readers, inside: Array, least: float) -> _Split:
    """Order a theme's sections by who reads them, and cut where most is gained."""
    members, views = np.flatnonzero(inside), now.views
    if len(members) < 2 or views[members].sum() < 2 * least:
        return _Split(0.0, members)
    within = now.pairs[np.ix_(members, members)]
    # A little of every pairing keeps a rarely seen section from deciding the order.
    linked = within + (0.05 * within.mean() + 1e-9)
    root = np.sqrt(linked.sum(axis=1))
    axis = np.linalg.eigh(linked / np.outer(root, root))[1][:, -2] / root
    order = np.argsort(axis * np.sign(axis[np.argmax(views[members])]), kind="stable")
    members, within = members[order], within[np.ix_(order, order)]

    first = np.diag(within.cumsum(axis=0).cumsum(axis=1))[:-1]
    across = np.maximum(within.sum(axis=1).cumsum()[:-1] - first, 0.0)
    second = np.maximum(within.sum() - first - 2 * across, 0.0)
    apart = across + 2 * np.sqrt(across) < _APART * np.sqrt(first * second)
    allowed = apart & (_lesser_half(within, views[members], first, second) >= least)
    rows = pairs[members].cumsum(axis=0)
    gains = (_cost(rows[-1]) - _cost(rows[:-1]) - _cost(rows[-1] - rows[:-1])) * allowed
    return _Split(float(gains.max()), members[: gains.argmax() + 1])


def _lesser_half(within: Array, views: Array, first: Array, second: Array) -> Array:
    """The views of the smaller half at each cut, given the pairs inside each half.

    A section that has the other half's readers adds nothing. Otherwise an audience that is still
    too small would make up its size by taking one.
    """
    in_first = np.arange(len(views))[:, None] <= np.arange(len(first))
    with_first = within.cumsum(axis=1)[:, :-1]
    across = np.where(in_first, within.sum(axis=1, keepdims=True) - with_first, with_first)
    inside = (np.diag(within)[:, None] + 1.0) * (np.where(in_first, second, first) + 1.0)
    own = views[:, None] * (across < _TOGETHER * np.sqrt(inside))
    return np.asarray(np.minimum((own * in_first).sum(axis=0), (own * ~in_first).sum(axis=0)))
