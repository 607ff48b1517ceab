"""The map's inner loops. A sample costs its non-zeros times the cells.

Weights are stored feature by feature, and a cell's true weights are its stored ones times its
scale. So finding the winner reads only the sample's rows, and shrinking a cell toward a sample
changes one number. The idea is Melka and Mariage's (2017).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.scan import widened
from stream_som.som.lattice import MAX_CELLS
from stream_som.som.samples import Fields, Rows
from stream_som.som.schedules import GIVEN, decayed

NEIGHBOURHOODS = ("gaussian", "square", "circle", "mexican_hat", "winner", "mending")
GAUSSIAN, SQUARE, CIRCLE, MEXICAN_HAT, WINNER, MENDING = range(6)

# Rows of the `cells` array, which has a column for each cell. The first three are state.
SCALE = 0  # true weights are stored weights times this
NORM = 1  # the squared length of the true weights
UNTRAINED = 2  # the share of the cell's starting weights that is left
DOT = 3  # the sample times the stored weights
GAIN = 4  # how much of the sample to add to the stored weights
MOVED = 5  # not by cell: the list of the cells that this sample moves

# Rows of the `given` array, which has a column for each sample.
RATE, RADIUS, IMPORTANCE = range(3)

RULES = np.dtype(
    [
        ("rows", "i8"),
        ("cols", "i8"),
        ("wrap", "i8"),
        ("unit", "i8"),  # rescale a cell to unit length after each move
        ("neighbourhood", "i8"),
        ("cutoff", "f8"),
        ("seeds", "i8"),  # how many samples are copied into cells before learning starts
        ("stride", "i8"),  # the step between seeded cells, coprime with their number
        ("rate", "f8", 5),  # a `Decay.plan`
        ("radius", "f8", 5),
        ("origin", "i8"),  # the step at which the schedules started
        ("steps", "i8"),
        ("longest", "f8"),  # the largest squared length of any sample
    ]
)


class MapArrays(NamedTuple):
    weights: Array  # (features, cells), as stored
    cells: Array  # see SCALE and the rows after it
    rules: Array  # one RULES record
    moves: Array  # `Lattice.offsets`
    influence: Array  # scratch space: how strongly the cell that each move reaches follows


# Mending. The pulls are multiples of the rate, chosen for the lowest quantization and topographic
# errors together on real clickstreams.
_MEND_EVERY = 2  # samples; each mending costs a search for the runner-up
_NEIGHBOUR_PULL, _STRAY_PULL = 2.0, -1.0
_WINNER_PULL, _MOST_WINNER_PULL = 0.5, 16.0  # the first when the runner-up is as near as the winner
_HALF_WAY = 0.5  # mending moves no cell further than this toward a sample

_RANK_EVERY = 16  # samples; their runners-up are enough to estimate the topographic error
_ROWS_ABOVE = 5  # whole rows are quicker to update once more than a fifth of the cells move
_ROUNDING = 1e-13  # cells this close to a sample are tied, so that noise cannot pick among them
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-30, 1e3  # beyond these, a scale is folded into the weights
_NEGLIGIBLE = 1e-140  # flushed to zero before it decays into a slow denormal
_CELL_BITS = MAX_CELLS - 1


@inlined
def _dot_products(weights: Array, dots: Array, features: Array, values: Array) -> float:
    """Fill `dots` with the sample times each cell's stored weights. Return its squared length."""
    for cell in range(len(dots)):
        dots[cell] = 0.0
    whole = len(values) // 4 * 4
    for k in range(0, whole, 4):  # four rows at a pass, to load and store `dots` less often
        a, b, c, d = values[k], values[k + 1], values[k + 2], values[k + 3]
        p, q = weights[features[k]], weights[features[k + 1]]
        r, s = weights[features[k + 2]], weights[features[k + 3]]
        for cell in range(len(dots)):
            dots[cell] += (a * p[cell] + b * q[cell]) + (c * r[cell] + d * s[cell])
    for k in range(whole, len(values)):
        a, p = values[k], weights[features[k]]
        for cell in range(len(dots)):
            dots[cell] += a * p[cell]
    length = 0.0
    for k in range(len(values)):
        length += values[k] * values[k]
    return length


@inlined
def _squared_distance(cells: Array, cell: int, length: float) -> Any:
    return abs(length + cells[NORM, cell] - 2.0 * cells[SCALE, cell] * cells[DOT, cell])


@inlined
def _nearest(cells: Array, length: float, other_than: int) -> int:
    """The nearest cell. Among cells of unit length, that is the greatest dot product too."""
    # Non-negative floats sort as integers do. With the cell in the low bits, the search is a
    # plain minimum, which vectorizes, and a tie goes to the first cell.
    best = worst = np.int64(0x7FF0000000000000)
    for cell in range(cells.shape[1]):
        distance = max(_squared_distance(cells, cell, length), _ROUNDING * length)
        bits = np.float64(distance).view(np.int64)
        best = min(best, worst if cell == other_than else bits & ~_CELL_BITS | cell)
    return int(best & _CELL_BITS)


@inlined
def _match(cells: Array, length: float, sample: int, matches: Array, ranked: bool) -> int:
    """Record where a sample falls, and return its winner."""
    winner = _nearest(cells, length, -1)
    matches[sample].cell = winner
    matches[sample].runner_up = _nearest(cells, length, winner) if ranked else -1
    matches[sample].distance = math.sqrt(_squared_distance(cells, winner, length))
    return winner


@helper
def _fold(weights: Array, cells: Array, cell: int) -> None:
    """Multiply a cell's scale into its stored weights."""
    for feature in range(len(weights)):
        weight = weights[feature, cell] * cells[SCALE, cell]
        weights[feature, cell] = weight if abs(weight) > _NEGLIGIBLE else 0.0
    cells[SCALE, cell] = 1.0
    for row in (NORM, UNTRAINED):
        if abs(cells[row, cell]) < _NEGLIGIBLE**2:
            cells[row, cell] = 0.0


@inlined
def _shrink(
    weights: Array, cells: Array, rules: Any, cell: int, pull: float, length: float
) -> float:
    """Do the scalar part of `w += pull * (x - w)`. Return how much of x to add to stored w."""
    keep = 1.0 - pull
    dot = cells[SCALE, cell] * cells[DOT, cell]
    norm = keep * keep * cells[NORM, cell] + 2.0 * keep * pull * dot + pull * pull * length
    if rules.unit:
        if norm < 1e-12:  # the sample cancels the cell, and leaves no direction to keep
            return 0.0
        rescale = 1.0 / math.sqrt(norm)
        keep, pull, norm = keep * rescale, pull * rescale, 1.0
    elif pull < 0.0 and norm > 4.0 * rules.longest:  # a repelled cell would fly off for ever
        return 0.0
    cells[NORM, cell] = norm
    cells[SCALE, cell] *= keep
    cells[UNTRAINED, cell] *= keep
    if not _SMALLEST_SCALE < cells[SCALE, cell] < _LARGEST_SCALE:
        _fold(weights, cells, cell)
    return float(pull / cells[SCALE, cell])


@helper
def _influences(rules: Any, moves: Array, radius: float, influence: Array) -> int:
    """Fill in how strongly each move's cell follows the winner. Return how many follow at all."""
    kind = rules.neighbourhood
    if kind == WINNER or radius <= 0.0:
        influence[0] = 1.0
        return 1
    reach = radius if kind in (SQUARE, CIRCLE) else max(rules.cutoff * radius, 1.0)
    value, squared = 1.0, 0.0
    for k in range(len(moves)):
        if moves[k].ring > reach if kind == SQUARE else moves[k].squared > reach * reach:
            return k
        if moves[k].squared != squared and kind not in (SQUARE, CIRCLE):
            squared = moves[k].squared
            value = math.exp(-squared / (2.0 * radius * radius))
            if kind == MEXICAN_HAT:
                value *= 1.0 - squared / (radius * radius)
        influence[k] = value
    return len(moves)


@inlined
def _reached(rules: Any, move: Any, from_row: Any, from_col: Any) -> int:
    """The cell that a move leads to, or -1 off the edge."""
    row, col = np.int64(from_row) + move.rows, np.int64(from_col) + move.cols
    if rules.wrap:
        row, col = row % rules.rows, col % rules.cols
    return int(row * rules.cols + col) if 0 <= row < rules.rows and 0 <= col < rules.cols else -1


@inlined
def _mender(
    cells: Array, rules: Any, moves: Array, row: Any, col: Any, runner_up: int, length: float
) -> int:
    """The neighbour best placed to be the runner-up, or -1 if a neighbour already is."""
    best, least = -1, np.inf
    for k in range(1, len(moves)):
        if moves[k].squared > 2.0:  # past the diagonals
            break
        cell = _reached(rules, moves[k], row, col)
        if cell == runner_up:
            return -1
        if cell >= 0 and _squared_distance(cells, cell, length) < least:
            best, least = cell, _squared_distance(cells, cell, length)
    return best


@inlined
def _clearness(cells: Array, winner: int, runner_up: int, length: float) -> float:
    """A multiple of the rate that is larger the more clearly a sample is the winner's own.

    A cell then settles on its densest samples, and not between them and its outliers.
    """
    near = _squared_distance(cells, winner, length)
    far = _WINNER_PULL * _squared_distance(cells, runner_up, length)
    return float(far / near) if far < _MOST_WINNER_PULL * near else _MOST_WINNER_PULL


@inlined
def _add(weights: Array, cells: Array, moved: int, features: Array, values: Array) -> None:
    """Add the sample, times each moved cell's gain, to the stored weights."""
    gains = cells[GAIN]
    if moved * _ROWS_ABOVE > len(gains):  # whole rows vectorize, and adding zero changes nothing
        for k in range(len(values)):
            row, value = weights[features[k]], values[k]
            for cell in range(len(gains)):
                row[cell] += value * gains[cell]
    else:
        for index in range(moved):
            target = np.uint32(cells[MOVED, index])
            gain = gains[target]
            for k in range(len(values)):
                weights[features[k], target] += values[k] * gain
    for index in range(moved):
        gains[np.uint32(cells[MOVED, index])] = 0.0


@inlined
def _scheduled(plan: Array, given: Array, row: int, sample: int, t: int) -> float:
    if plan[0] == GIVEN:
        return float(given[row, sample])
    return decayed(plan[0], plan[1], plan[2], plan[3], plan[4], t)


@inlined
def _move(sheet: MapArrays, moved: int, cell: int, pull: float, length: float) -> int:
    """Pull a cell toward the sample, pending `_add`. Return how many cells have now moved."""
    cells = sheet.cells
    cells[GAIN, cell] = _shrink(sheet.weights, cells, sheet.rules[0], cell, pull, length)
    cells[MOVED, moved] = cell
    return moved + 1


@helper
def _seed(sheet: MapArrays, length: float) -> int:
    """Copy the sample into the next cell. Return how many cells moved."""
    rules, count, moved = sheet.rules[0], sheet.cells.shape[1], 0
    # The first sample fills every cell, so that none is blank when the stream is short.
    for k in range(rules.steps, rules.steps + 1 if rules.steps else count):
        moved = _move(sheet, moved, k * rules.stride % count, 1.0, length)
    return moved


@inlined
def _pull_neighbourhood(
    sheet: MapArrays, found: Any, followers: int, rate: float, mending: bool, length: float
) -> int:
    """Move the winner and the cells that follow it. Return how many moved."""
    cells, rules = sheet.cells, sheet.rules[0]
    row, col = divmod(np.uint32(found.cell), np.uint32(rules.cols))
    moves, moved = sheet.moves[row & 1], 0
    runner_up = widened(found.runner_up)
    winner_pull, mender, stray = rate, -1, -1
    if mending:
        clearness = _clearness(cells, widened(found.cell), runner_up, length)
        winner_pull = min(rate * clearness, max(rate, _HALF_WAY))
        mender = _mender(cells, rules, moves, row, col, runner_up, length)
    if mender >= 0:
        stray, bounded = runner_up, min(rate, _HALF_WAY / _NEIGHBOUR_PULL)
        moved = _move(sheet, moved, mender, _NEIGHBOUR_PULL * bounded, length)
        moved = _move(sheet, moved, stray, _STRAY_PULL * bounded, length)
    for k in range(followers):
        cell = _reached(rules, moves[k], row, col)
        if cell >= 0 and cell != mender and cell != stray:
            pull = rate * sheet.influence[k] if k else winner_pull
            moved = _move(sheet, moved, cell, pull, length)
    return moved


@kernel
def learn(map_arrays: Fields, samples: Fields, given: Array, matches: Array) -> None:
    """Match each sample, then move its winner's neighbourhood toward it.

    `given` has no columns, or one for each sample: see RATE and the rows after it.
    """
    sheet, rows = MapArrays(*map_arrays), Rows(*samples)
    cells, rules = sheet.cells, sheet.rules[0]
    known_radius, followers = -1.0, 0
    for sample in range(len(rows.starts) - 1):
        first, last = rows.starts[sample], rows.starts[sample + 1]
        features, values = rows.features[first:last], rows.values[first:last]
        length = _dot_products(sheet.weights, cells[DOT], features, values)
        mending = rules.neighbourhood == MENDING and rules.steps % _MEND_EVERY == 0
        _match(cells, length, sample, matches, mending or rules.steps % _RANK_EVERY == 0)
        rules.longest = max(rules.longest, length)
        if rules.steps < rules.seeds:
            moved = _seed(sheet, length)
        else:
            t = rules.steps - rules.origin
            rate = _scheduled(rules.rate, given, RATE, sample, t)
            radius = _scheduled(rules.radius, given, RADIUS, sample, t)
            if given.shape[1]:
                rate *= given[IMPORTANCE, sample]
            if radius != known_radius:
                known_radius = radius
                followers = _influences(rules, sheet.moves[0], radius, sheet.influence)
            mending = mending and radius < 1.0
            moved = _pull_neighbourhood(sheet, matches[sample], followers, rate, mending, length)
        _add(sheet.weights, cells, moved, features, values)
        rules.steps += 1


@kernel
def match(weights: Array, cells: Array, samples: Fields, ranked: bool, matches: Array) -> None:
    """Find each sample's winner, and its runner-up if `ranked`. Only scratch space changes."""
    rows = Rows(*samples)
    for sample in range(len(rows.starts) - 1):
        first, last = rows.starts[sample], rows.starts[sample + 1]
        features, values = rows.features[first:last], rows.values[first:last]
        _match(cells, _dot_products(weights, cells[DOT], features, values), sample, matches, ranked)
