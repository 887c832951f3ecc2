"""Measure accuracy and LUT count as a function of bit width.

    python -m sims.fpga.widths JapaneseVowels_TRAIN.ts JapaneseVowels_TEST.ts -o widths.svg

Inputs, fixed weights, states and the readout all take the same width. Other settings are tuned on
the training data at each width. Every point is a place-and-route result; no board is run.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from hwrc import Model
from hwrc.data import Dataset, load_dataset
from hwrc.files import stage_output_file
from hwrc.settings.signals import SignalSettings
from hwrc.targets.verilog import ice40
from hwrc.tasks import format_score
from hwrc.training.signals import fit_signals
from sims.tables import print_table

CLASSIFIER = SignalSettings(units=64, front_end="none", scaling_octaves=0)
REGRESSOR = SignalSettings(
    units=50,
    activation="saturate",
    spectral_radius=0.875,
    leak=1,
    time_scales=1,
    bias_scaling=0,
    squares=True,
)


class WidthResult(NamedTuple):
    bits: int
    score: dict[str, float]
    cost: ice40.Ice40Report


def measure_width(data: Dataset, settings: SignalSettings, shape: str, bits: int) -> WidthResult:
    widths = dict.fromkeys(("input_bits", "weight_bits", "state_bits", "readout_bits"), bits)
    file = fit_signals(data.train, replace(settings, **widths), "cpu").file
    return WidthResult(bits, Model(file).evaluate(data.test), ice40.measure(file, shape=shape))


def plot_widths(panels: dict[tuple[str, str], list[WidthResult]], path: str) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hwrc"})
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, ((title, label), points) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        luts = [point.cost.luts for point in points]
        scores = [point.score.get("nrmse") or 100 * point.score["accuracy"] for point in points]
        axes.plot(luts, scores, "o-")
        for point, *position in zip(points, luts, scores, strict=True):
            axes.annotate(f"{point.bits} bits", position, xytext=(5, 5), textcoords="offset points")
        axes.set(title=title, xlabel="LUTs", ylabel=label)
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    with stage_output_file(path) as temporary_path:
        figure.savefig(temporary_path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="JapaneseVowels_TRAIN.ts")
    parser.add_argument("test", help="JapaneseVowels_TEST.ts")
    parser.add_argument("-o", "--output", default="runs/fpga-widths.svg")
    options = parser.parse_args()
    vowels, narma = load_dataset(options.train, options.test), load_dataset("narma10")

    folded = [measure_width(vowels, CLASSIFIER, "folded", bits) for bits in (2, 3, 4, 8, 12)]
    unrolled = [measure_width(narma, REGRESSOR, "unrolled", bits) for bits in (4, 5, 6, 7, 8)]
    rows = (
        [name, bits, format_score(score), f"{cost.luts:,}", cost.block_rams, f"{cost.fmax_mhz:.1f}"]
        for name, points in (("JapaneseVowels, folded", folded), ("NARMA-10, unrolled", unrolled))
        for bits, score, cost in points
    )
    print_table(["Model", "Bits", "Test score", "LUTs", "Block RAMs", "MHz"], rows)
    panels = {
        ("JapaneseVowels, 64 units, folded on a UP5K", "Accuracy (%)"): folded,
        ("NARMA-10, 50 units, unrolled on an HX8K", "NRMSE (lower is better)"): unrolled,
    }
    plot_widths(panels, options.output)


if __name__ == "__main__":
    main()
