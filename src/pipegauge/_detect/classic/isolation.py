"""An isolation forest (Liu, Ting and Zhou, 2008), compiled: one is grown for every pipeline and day."""

import numpy as np
from numpy.typing import NDArray

from pipegauge._detect.compiled import helper, kernel

Floats = NDArray[np.float64]

# Trees cannot split equal points, so a constant count would make every later count look ordinary.
_JITTER = 0.01
_EULER = np.euler_gamma


@kernel
def score_days(
    taught: Floats,
    judged: Floats,
    days: NDArray[np.int64],
    trees: int,
    samples: int,
    percentile: float,
    noise_percentile: float,
) -> Floats:
    """For each judged point: its score, the day's threshold, the noise and the number of training points.

    A row of `days` holds the span of `taught` to train on, the span of `judged` to score, and a seed.
    The noise is a percentile of the size of the training points' first coordinate.
    """
    out = np.empty((len(judged), 4))
    for day in range(len(days)):
        start, end, first, last, seed = days[day]
        np.random.seed(seed)
        size = min(end - start, samples)
        training, sizes = np.empty((size, taught.shape[1])), np.empty(size)
        for row in range(size):
            # One from each stretch of time, so that a sample cannot fall in step with a daily rhythm.
            low, high = row * (end - start) // size, (row + 1) * (end - start) // size
            point = taught[start + low + _below(high - low)]
            sizes[row] = abs(point[0])
            for axis in range(len(point)):
                training[row, axis] = point[axis] + _JITTER * (np.random.random() - np.random.random())
        training_scores, scores = isolation_scores(training, judged[first:last], trees, _below(2**32))
        threshold, noise = _percentile(training_scores, percentile), _percentile(sizes, noise_percentile)
        for row in range(first, last):
            out[row, 0], out[row, 1], out[row, 2], out[row, 3] = scores[row - first], threshold, noise, size
    return out


@kernel
def isolation_scores(training: Floats, others: Floats, trees: int, seed: int) -> tuple[Floats, Floats]:
    """Score the training points and the others. Near 1 is easily isolated; under 0.5 is ordinary."""
    np.random.seed(seed)
    size = len(training)
    height = int(np.ceil(np.log2(size)))
    unbuilt = np.array([_mean_path(points) for points in range(size + 1)])
    # A tree is a heap: node n has the children 2n and 2n + 1. An axis of -1 marks a leaf, whose
    # `value` is its path length; elsewhere `value` is where the node splits.
    axes, values = np.empty(2 << height, np.int64), np.empty(2 << height)
    own, other = np.zeros(size), np.zeros(len(others))
    columns, order = training.T.copy(), np.arange(size).astype(np.uint32)
    for _ in range(trees):
        _grow(columns, order, height, unbuilt, axes, values, own)
        for point in range(len(others)):
            node = 1
            while axes[node] >= 0:
                node = 2 * node + (others[point, axes[node]] > values[node])
            other[point] += values[node]
    scale = -np.log(2) / (trees * unbuilt[size])
    return np.exp(own * scale), np.exp(other * scale)


@helper
def _grow(
    columns: Floats,
    order: NDArray[np.uint32],
    height: int,
    unbuilt: Floats,
    axes: NDArray[np.int64],
    values: Floats,
    paths: Floats,
) -> None:
    """Grow one tree into `axes` and `values`, and add each training point's path length to `paths`."""
    deck, pending = np.arange(len(columns)), np.empty((height + 1, 4), np.int64)
    node, depth, start, end, waiting = 1, 0, 0, len(order), 0
    while True:
        axis, low, high = -1, 0.0, 0.0
        if depth < height and end - start > 1:
            for tried in range(len(columns)):  # draw again while the points are all equal on the axis
                drawn = tried + _below(len(columns) - tried)
                axis = deck[drawn]
                deck[drawn], deck[tried] = deck[tried], axis
                low = high = columns[axis, order[start]]
                for place in range(np.uint64(start), np.uint64(end)):
                    low, high = min(low, columns[axis, order[place]]), max(high, columns[axis, order[place]])
                if low < high:
                    break
        if low < high:
            split = low + (high - low) * np.random.random()
            middle = np.uint64(start)
            for place in range(
                np.uint64(start), np.uint64(end)
            ):  # always swap: a branch would be mispredicted
                point = order[place]
                order[place], order[middle] = order[middle], point
                middle += np.uint64(columns[axis, point] <= split)
            axes[node], values[node] = axis, split
            pending[waiting] = 2 * node + 1, depth + 1, np.int64(middle), end
            node, depth, end, waiting = 2 * node, depth + 1, pending[waiting, 2], waiting + 1
            continue
        axes[node], values[node] = -1, depth + unbuilt[end - start]
        for place in range(np.uint64(start), np.uint64(end)):
            paths[order[place]] += values[node]
        if not waiting:
            return
        waiting -= 1
        node, depth, start, end = (
            pending[waiting, 0],
            pending[waiting, 1],
            pending[waiting, 2],
            pending[waiting, 3],
        )


@helper
def _mean_path(points: int) -> float:
    """How much deeper a leaf of so many points would have grown, on average."""
    if points <= 2:
        return max(points - 1.0, 0.0)
    return float(2 * (np.log(points - 1) + _EULER) - 2 * (points - 1) / points)


@helper
def _percentile(values: Floats, percent: float) -> float:
    return float(np.sort(values)[int((len(values) - 1) * percent / 100)])


@helper
def _below(limit: int) -> int:
    return int(np.random.random() * limit)
