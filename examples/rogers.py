"""Joey Rogers' two experiments: a string and a net of cells learn a plus shape.

python examples/rogers.py FOLDER    writes string.gif and net.gif
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure

from stream_som import SOM, Stepped

POINTS, EPOCHS, FRAME_EVERY = 1000, 5000, 500

# Rows, columns, the first radius, and the epochs between each fall of one in the radius.
EXPERIMENTS = {"string": (100, 1, 40, 125), "net": (10, 10, 5, 1000)}


def plus_shape() -> np.ndarray:
    points = np.random.default_rng(0).random((4 * POINTS, 2))
    return points[(np.abs(points - 0.5) < 1 / 6).any(axis=1)][:POINTS]


def train(name: str, points: np.ndarray) -> dict[int, np.ndarray]:
    """The weights at the start, and after every 500 epochs."""
    rows, cols, radius, epochs_per_step = EXPERIMENTS[name]
    som = SOM(
        rows,
        cols,
        neighbourhood="square",
        rate=Stepped(0.5, 0.01, samples=len(points), drop=0.49 / (EPOCHS - 1)),
        radius=Stepped(radius, 0, samples=epochs_per_step * len(points)),
        seed=0,
    )
    som.set_weights(np.random.default_rng(1).random((rows, cols, 2)))
    frames = {0: som.weights}

    def keep(epoch: int, weights: np.ndarray) -> None:
        if epoch % FRAME_EVERY == 0:
            frames[epoch] = weights

    som.fit(points, EPOCHS, callback=keep)
    return frames


def animate(frames: dict[int, np.ndarray], points: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(4, 4.2), layout="tight")
    ax, writer = figure.add_subplot(), PillowWriter(fps=2)
    with writer.saving(figure, path, dpi=100):
        for epoch, weights in frames.items():
            ax.clear()
            ax.scatter(*points.T, s=4, color="#c9d1d9")
            for threads in (weights, weights.swapaxes(0, 1)):
                ax.plot(threads[..., 0], threads[..., 1], ".-", color="#1f6feb", linewidth=1)
            ax.set(title=f"epoch {epoch}", xlim=(0, 1), ylim=(0, 1), aspect=1, xticks=[], yticks=[])
            writer.grab_frame()


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    for experiment in EXPERIMENTS:
        animate(train(experiment, plus_shape()), plus_shape(), folder / f"{experiment}.gif")
        print(folder / f"{experiment}.gif")
