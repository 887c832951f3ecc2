from matplotlib.figure import Figure

from hwrc.studies.plots import plot_sweep

MEANS = {
    (10, "a"): 0.4,
    (10, None): 0.3,
    (20, "a"): 0.2,
    (20, None): 0.1,
    (5, "a"): 0.6,
    (5, None): 0.5,
}
SWEEP = {
    "metric": "nrmse",
    "varied": ["units", "cells"],
    "pass_mark": None,
    "points": [
        {
            "settings": {"units": units, "cells": cells},
            "mean": mean,
            "span": [0.1, 1],
            "weight_bytes": 1,
        }
        for (units, cells), mean in MEANS.items()
    ],
}


def test_sweep_of_two_settings_has_heat_map_of_the_means(tmp_path, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda self, path: (figures.append(self), save(self, path))
    )
    plot_sweep(SWEEP, tmp_path / "sweep.svg", "title")
    axes = figures[0].axes[2]
    assert axes.collections[0].get_array().tolist() == [[0.4, 0.2, 0.6], [0.3, 0.1, 0.5]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["10", "20", "5"]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "None"]


def test_pdf_embeds_truetype_and_no_type_3_fonts(tmp_path):
    plot_sweep(SWEEP, tmp_path / "sweep.pdf", "title")
    content = (tmp_path / "sweep.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content
