"""Compare R²SP with an ESN of 150 units, as in the R²SP paper's Table 1 and Figure 2.

python -m sims.r2sp_paper                            # the polynomial
python -m sims.r2sp_paper --fsdd fsdd/ -o figure.png # spoken digits in babble; needs the lyon extra

As in the paper, errors are from ten folds, and the table gives each model's best cell of a grid.
In place of TI46 and NOISEX, the digits are 500 of FSDD's, and the babble is mixed from others.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

import hwrc
from hwrc.data import load_dataset
from hwrc.data.samples import Samples
from hwrc.data.tasks import polynomial
from hwrc.reservoirs.physical.front_ends import CochleaFrontEnd
from sims.tables import print_table

SHARED_SETTINGS = {
    "units": 150,
    "topology": "sparse",
    "tune": False,
    "state_bits": 16,
    "squares": False,
}
STATIC_SETTINGS = {"static_structure": "dense"}
RADII, LEAKS = (0.3, 0.7, 1.1, 1.5), (0.125, 0.25, 0.5, 1.0)
SNR_DB, VOICE_COUNT = 3, 100


def compute_error(model: hwrc.ESNRegressor, X: np.ndarray, y: np.ndarray) -> float:
    """Return the NRMSE after 50 steps, as the first targets depend on earlier input."""
    return float(np.sqrt(np.mean((model.predict(X) - y)[:, 50:] ** 2)) / y.std())


def iterate_polynomial_rows(seed: int) -> Iterator[list]:
    task = polynomial(20_000, seed)
    X, y = task.inputs[0].reshape(20, 1000, 1), task.targets[0].reshape(20, 1000)
    models = {"ESN": hwrc.ESNRegressor(), "R²SP": hwrc.R2SPRegressor(**STATIC_SETTINGS)}
    for bias, (name, model) in itertools.product((0, 1), models.items()):
        model.set_params(**SHARED_SETTINGS, bias_scaling=bias, direct=True, seed=seed)
        errors = {}
        for scaling, radius in itertools.product((0.5, 2.0), (0.2, 0.6)):
            model.set_params(input_scaling=scaling, spectral_radius=radius)
            errors[scaling, radius] = cross_val_score(
                model, X, y, cv=KFold(10), scoring=compute_error
            ).mean()
        (scaling, radius), error = min(errors.items(), key=lambda cell: cell[1])
        title = f"Polynomial, {'with' if bias else 'no'} bias"
        yield [title, name, f"NRMSE {error:.3f}", scaling, radius, 1]


def load_digits_in_babble(directory: str, rng: np.random.Generator) -> Samples:
    """Return ten of each digit from five speakers, mixed with babble from the other recordings."""
    train = load_dataset(directory).train
    speakers = np.array([Path(source).name.split("_")[1] for source in train.sources])
    digit_indices = np.concatenate(
        [
            np.flatnonzero((speakers == speaker) & (train.targets == digit))[:10]
            for speaker, digit in itertools.product(np.unique(speakers)[:5], range(10))
        ]
    )
    babble_indices = rng.permutation(np.setdiff1d(np.arange(len(train)), digit_indices))
    speech = np.concatenate([train.inputs[i] / train.inputs[i].std() for i in babble_indices])
    digits, noisy = train.take(digit_indices), []
    for x in digits.inputs:
        babble = sum(
            speech[start : start + len(x)]
            for start in rng.integers(len(speech) - len(x), size=VOICE_COUNT)
        )
        noisy.append(x + babble * (x.std() / babble.std() * 10 ** (-SNR_DB / 20)))
    # `front_end="lyon"` would repeat this in each of the grid's 320 fits.
    cochlea = CochleaFrontEnd(digits.sample_rate)
    return replace(
        digits, inputs=[cochlea.compute_outputs(x[None])[0] for x in noisy], sample_rate=0
    )


def compute_speech_grids(directory: str, seed: int) -> dict[str, np.ndarray]:
    """Return each model's word error rates, as `[leak, radius]`."""
    digits = load_digits_in_babble(directory, np.random.default_rng(seed))
    models = {"ESN": hwrc.ESNClassifier(), "R²SP": hwrc.R2SPClassifier(**STATIC_SETTINGS)}
    paper_settings = {
        "front_end": "none",
        "pooling": "mean",
        "time_scales": 1,
        "scaling_octaves": 0,
    }
    folds = StratifiedKFold(10, shuffle=True, random_state=seed)
    grids = {name: np.zeros((len(LEAKS), len(RADII))) for name in models}
    for name, model in models.items():
        model.set_params(
            **SHARED_SETTINGS, **paper_settings, input_scaling=1.0, ridge=0.01, seed=seed
        )
        for row, column in np.ndindex(grids[name].shape):
            model.set_params(leak=LEAKS[row], spectral_radius=RADII[column])
            scores = cross_val_score(model, digits.inputs, digits.targets, cv=folds)
            grids[name][row, column] = 1 - scores.mean()
    return grids


def build_speech_row(name: str, grid: np.ndarray) -> list:
    row, column = np.unravel_index(grid.argmin(), grid.shape)
    return ["Digits in babble", name, f"word errors {grid.min():.3f}", 1, RADII[column], LEAKS[row]]


def plot_error_grids(grids: dict[str, np.ndarray], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.4), layout="constrained")
    low, high = np.min([*grids.values()]), np.max([*grids.values()])
    for axes, (name, grid) in zip(figure.subplots(1, 2), grids.items(), strict=True):
        axes.imshow(grid, "Blues", vmin=low, vmax=2 * high - low, origin="lower", aspect="auto")
        axes.set(title=f"{name}: word error rate", xlabel="Spectral radius", ylabel="Leak")
        axes.set_xticks(range(len(RADII)), RADII)
        axes.set_yticks(range(len(LEAKS)), LEAKS)
        for (row, column), error in np.ndenumerate(grid):
            axes.text(column, row, f"{error:.3f}", ha="center", va="center")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fsdd", help="The Free Spoken Digit Dataset, in class directories.")
    parser.add_argument("-o", "--output", help="Output path of Figure 2.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    header = ["Task", "Model", "Error", "Input scaling", "Spectral radius", "Leak"]
    if not options.fsdd:
        print_table(header, iterate_polynomial_rows(options.seed), 2)
        return
    grids = compute_speech_grids(options.fsdd, options.seed)
    print_table(header, itertools.starmap(build_speech_row, grids.items()), 2)
    if options.output:
        plot_error_grids(grids, options.output)


if __name__ == "__main__":
    main()
