"""Read NumPy's `.npy` and `.npz` files, without unpickling."""

from pathlib import Path

import numpy as np

from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.errors import DataError


def read_numpy_arrays(path: str) -> dict[str, np.ndarray]:
    """Return the arrays in `path` by name. The single array of a `.npy` file is named ""."""
    with translate_read_errors(path, "NumPy arrays"), Path(path).open("rb") as file:
        check_data_size(path, Path(path).stat().st_size)
        try:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return {"": content}
            check_data_size(path, sum(member.file_size for member in content.zip.infolist()))
            return dict(content)
        except ValueError as error:
            DataError.require(
                "Object arrays" not in str(error),
                f"cannot read {path}: it contains pickled objects, which could run code; save "
                "numeric arrays, or series of unequal length as one file each in class directories",
            )
            raise
