"""Read Parquet files with pyarrow."""

import numpy as np

from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.tables.table import TEXT_DTYPE, Column, Table
from hwrc.errors import DataError
from hwrc.extras import import_optional


def read_parquet(path: str, options: ReaderOptions) -> Table:
    """Read all columns of `path`. Dates and booleans become text, as they are in a CSV file."""
    parquet = import_optional("pyarrow.parquet", "parquet", f"reading {path}")
    from pyarrow import types

    columns = []
    with translate_read_errors(path, "Parquet"):
        file = parquet.ParquetFile(path)
        check_data_size(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        table = file.read()
        for name, column in zip(table.column_names, table.columns, strict=True):
            dtype = column.type.value_type if types.is_dictionary(column.type) else column.type
            DataError.require(
                not types.is_nested(dtype),
                f"{path}: column {name!r} has the nested type {dtype}; flatten it",
            )
            if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype):
                values = column.cast(dtype).cast("float64", safe=False).to_numpy()
            else:
                values = np.array(column.cast("string").fill_null("").to_pylist(), TEXT_DTYPE)
                if types.is_boolean(dtype):
                    values = np.strings.capitalize(values)
            columns.append(Column.from_array(values))
    return Table.from_columns(path, table.column_names, columns)
