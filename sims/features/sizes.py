"""The sizes of the benchmark inputs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InputSize:
    photo_count: int
    """JPEG files of 640 × 480."""
    recording_count: int
    """CSV files of 100 to 300 steps and 3 channels, and as many one-second WAV files."""
    row_count: int
    """Rows of a CSV file with a date and 7 channels."""
    units: int
    image_units: int


SIZES = {
    "small": InputSize(100, 30, 2_000, 20, 32),
    "large": InputSize(10_000, 3_000, 200_000, 2_000, 304),
}
"""0.1 and 10 times a typical job. An image model's weight count is quadratic in its units."""
