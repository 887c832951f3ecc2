"""Send recordings to the board and print its predictions. Needs NumPy and pyserial, and no hwrc.

    python host.py /dev/ttyUSB1 recording.csv ...

A recording has a row for each sample. If its first row names the model's channels, they are
selected by name. Otherwise each row holds only those channels, in the order of model.v's header.
"""

import argparse
import csv
import json
import re
import sys
from pathlib import Path

import numpy as np

VALUE, LAST, RESET, READY, OVERFLOW = range(0x80, 0x85)
BAUD_RATE = 115_200


class Board:
    """The model in `design`, behind a `port` that has pyserial's `read` and `write`."""

    def __init__(self, design, port):
        header = Path(design).read_text("utf-8").partition("\nmodule ")[0]
        inputs = re.findall(
            r"^// +channel \d+: offset (\S+), exponent (-?\d+)(?:, (.*))?", header, re.M
        )
        outputs = re.findall(
            r"^// +output \d+: scale (\S+), offset ([^,\s]+)(?:, (.*))?", header, re.M
        )
        self.input_offset, self.exponent = np.array([row[:2] for row in inputs], np.float32).T
        self.names = [json.loads(row[2]) for row in inputs if row[2]]
        self.limits = [int(n) for n in re.search(r"exponent\), (\S+), (\S+)\)", header).groups()]
        self.scale, self.output_offset = np.array([row[:2] for row in outputs], np.float32).T
        has_labels = "\n// The largest output names the class" in header
        self.labels = [json.loads(row[2]) for row in outputs] if has_labels else None
        self.port = port
        self.clipped_count = 0
        """The number of values in the latest recording that were outside the model's range."""

    def read_recording(self, path):
        """Return `[samples, channels]` from the comma-separated file at `path`."""
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.reader(file) if any(map(str.strip, row))]
        first_row = [cell.strip() for cell in rows[0]] if rows else []
        try:
            if self.names and set(self.names) <= set(first_row):
                columns = [first_row.index(name) for name in self.names]
                rows = [[row[column] for column in columns] for row in rows[1:]]
            return np.array(rows, np.float64)
        except (IndexError, ValueError):
            header_hint = f", or a first row that names {self.names}" if self.names else ""
            raise ValueError(f"expected rows of comma-separated numbers{header_hint}") from None

    def compute_integers(self, recording):
        """Return the board's `[results, outputs]` for `[samples, channels]` in the user's units."""
        recording, channel_count = np.asarray(recording, np.float32), len(self.exponent)
        if recording.shape[1:] != (channel_count,) or not np.isfinite(recording).all():
            raise ValueError(f"the model takes rows of {channel_count} finite numbers")
        quantized = np.rint(np.ldexp(recording - self.input_offset, self.exponent.astype(np.int32)))
        clipped = quantized.clip(*self.limits)
        self.clipped_count = np.count_nonzero(clipped != quantized)
        samples = clipped.astype(int).tolist()
        self._exchange_bytes([RESET])
        values = []
        for sample_number, sample in enumerate(samples, 1):
            message = [b for x in sample for b in (x >> 14 & 127, x >> 7 & 127, x & 127, VALUE)]
            message[-1] = LAST if sample_number == len(samples) else VALUE
            values += self._exchange_bytes(message)
        return np.array(values, np.int64).reshape(-1, len(self.scale))

    def predict(self, recording):
        """Return a row for each result, with its label or its predicted values."""
        integers = self.compute_integers(recording)
        if self.labels:
            return [[self.labels[index]] for index in integers.argmax(1)]
        return list(integers.astype(np.float32) * self.scale + self.output_offset)

    def _exchange_bytes(self, message):
        """Send `message`, and return the values received until the board sends READY."""
        self.port.write(bytes(message))
        values, value, bits = [], 0, 0
        while (byte := self.port.read(1)) != bytes([READY]):
            if not byte:
                raise OSError("the board does not respond; check the port, and flash this model")
            if byte[0] == OVERFLOW:
                raise ValueError("the recording is longer than the model can pool; split it")
            if byte[0] == VALUE:
                values.append(value - (value >> bits - 1 << bits))
                value = bits = 0
            else:
                value, bits = value << 7 | byte[0], bits + 7
        return values


def main():
    import serial

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("port")
    parser.add_argument("recordings", nargs="+")
    parser.add_argument("--design", default=Path(__file__).with_name("model.v"))
    options = parser.parse_args()
    location = options.port
    try:
        board = Board(options.design, serial.Serial(options.port, BAUD_RATE, timeout=2))
        for location in options.recordings:
            for row in board.predict(board.read_recording(location)):
                print(location, *row, sep="\t")
            if board.clipped_count:
                print(
                    f"{location}: {board.clipped_count} values were clipped; check units",
                    file=sys.stderr,
                )
    except (OSError, ValueError) as error:
        sys.exit(f"{location}: {error}")


if __name__ == "__main__":
    main()
