"""Read a PhysioNet WFDB record as a table, with its reference annotations as label columns."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.tables.table import TEXT_DTYPE, Column, Table
from hwrc.extras import import_optional

_BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")
_RHYTHM_SYMBOL = "+"


def read_wfdb_record(path: str, options: ReaderOptions) -> Table:
    """Return the signals of the record with the header `path`, in physical units.

    With an `.atr` file, `beat` is the symbol of the nearest beat and `rhythm` the current rhythm.
    """
    wfdb = import_optional("wfdb", "wfdb", f"reading {path}")
    record_name = str(Path(path).absolute().with_suffix(""))
    with translate_read_errors(path, "a WFDB record"):
        header = wfdb.rdheader(record_name)
        check_data_size(path, 8 * (header.sig_len or 0) * header.n_sig)
        record = wfdb.read_record(record_name, layout="uniform").to_legacy_record()
        names = [name or "" for name in record.sig_name]
        columns = [
            Column(np.ascontiguousarray(signal), unit=unit or "")
            for signal, unit in zip(record.p_signal.T, record.units, strict=True)
        ]
        if Path(f"{record_name}.atr").is_file():
            annotations = wfdb.read_annotations(record_name, annotator="atr")
            positions = annotations.sample * (record.fs / (annotations.fs or record.fs))
            for name, labels in _expand_annotations(annotations, positions, record.sig_len).items():
                names.append(name)
                columns.append(Column.from_text(labels.astype(TEXT_DTYPE)))
    return replace(Table.from_columns(path, names, columns), step_rate=float(record.fs))


def _expand_annotations(
    annotations: Any, positions: np.ndarray, step_count: int
) -> dict[str, np.ndarray]:
    """Return a label for each step, for each kind of annotation that occurs at `positions`."""
    symbols, steps, labels = np.array(annotations.symbol), np.arange(step_count), {}
    if (is_beat := np.isin(symbols, _BEAT_SYMBOLS)).any():
        midpoints = (positions[is_beat][:-1] + positions[is_beat][1:]) / 2
        labels["beat"] = symbols[is_beat][np.searchsorted(midpoints, steps)]
    if (is_rhythm := symbols == _RHYTHM_SYMBOL).any():
        notes = np.array([note.strip("(\0 ") for note in annotations.aux_note])[is_rhythm]
        # The first rhythm is annotated shortly after the start, and holds from there.
        labels["rhythm"] = notes[np.searchsorted(positions[is_rhythm][1:], steps, "right")]
    return labels
