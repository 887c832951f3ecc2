"""How much of a crossbar's added error can the readout remove?

    python -m sims.hardware.crossbar_errors

NARMA-10 on 200 units with 4% programming error and 8-bit converters, on 3 designs of 4 copies.
A readout fitted on the ideal design relies on faint signals and fails outright. One fitted with
the converters in place is the stricter baseline.
"""

from dataclasses import replace

import numpy as np

from hwrc.data import load_dataset
from hwrc.inference import create_model
from hwrc.settings.devices import CrossbarSettings
from hwrc.training.ridge.readout_model import fit_readout_model
from sims.tables import print_table

SEED_COUNT, COPY_COUNT, PROGRAMMING_ERROR = 3, 4, 0.04


def main() -> None:
    data = load_dataset("narma10")
    scores: dict[tuple, list[float]] = {}

    def record_scores(
        name: tuple, training_settings: CrossbarSettings, test_overrides: list[dict]
    ) -> None:
        file = fit_readout_model(data.train, training_settings).file
        for overrides in test_overrides:
            model = create_model(replace(file, settings=file.settings | overrides))
            scores.setdefault(name, []).append(model.evaluate(data.test)["nrmse"])

    for seed in range(SEED_COUNT):
        converters = CrossbarSettings(seed=seed, dac_bits=8, adc_bits=8)
        nonideal = replace(converters, programming_error=PROGRAMMING_ERROR)
        copies = [
            {"instance": i, "programming_error": PROGRAMMING_ERROR} for i in range(COPY_COUNT)
        ]
        record_scores(("Ideal", "itself"), converters.remove_nonidealities(), [{}])
        record_scores(("Converters only", "itself"), converters, [{}])
        record_scores(("Nonideal", "the ideal design"), replace(nonideal, fit_on="ideal"), copies)
        record_scores(("Nonideal", "the design with converters"), converters, copies)
        record_scores(("Nonideal", "8 other copies"), replace(nonideal, fit_on="copies"), copies)
        for instance in range(COPY_COUNT):
            record_scores(("Nonideal", "itself"), replace(nonideal, instance=instance), [{}])

    rows = (
        [*name, *(f"{statistic(values):.3f}" for statistic in (np.median, min, max))]
        for name, values in scores.items()
    )
    print_table(["Device", "Readout fitted on", "Median NRMSE", "Min", "Max"], rows, 2)


if __name__ == "__main__":
    main()
