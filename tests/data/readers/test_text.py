"""Parsing one table in the dialects of spreadsheets, loggers and instruments."""

import csv
import io

import numpy as np
import pytest

from hwrc.data import load_inputs
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.text import parser
from hwrc.errors import DataError
from tests.data.helpers import (
    create_series_port,
)

VALUES = [[-1.5, 1200.25], [20.25, 987.0], [0.5, 1013.5], [-7.0, 2500.75]]
ROWS = "-1.5,1200.25\n20.25,987\n0.5,1013.5\n-7,2500.75\n"
PLAIN_CSV = "a,b\n" + ROWS
SEMICOLON_CSV = PLAIN_CSV.replace(",", ";").replace(".", ",")
PREAMBLE = "Model,MSO54\n" + "".join(f"Setting {i},{i * 2.5}\n" for i in range(300))


def format_rows(header, template, rows=ROWS):
    return header + "\n" + "".join(template.format(i + 1, r) for i, r in enumerate(rows.split()))


def parse_file(path, expected_names=()):
    return parser.read_text_table(path, ReaderOptions(input_names=expected_names))


DIALECTS = {
    "clean": PLAIN_CSV,
    "byte-order mark": "\ufeff" + PLAIN_CSV,
    "Windows line ends": PLAIN_CSV.replace("\n", "\r\n"),
    "semicolons and decimal commas": SEMICOLON_CSV,
    "thousands points": SEMICOLON_CSV.replace("1200", "1.200").replace("1013", "1.013"),
    "thousands spaces": SEMICOLON_CSV.replace("1200", "1\u202f200"),
    "thousands commas": PLAIN_CSV.replace("1200.25", '"1,200.25"'),
    "quoted decimal commas": '"' + SEMICOLON_CSV.replace(";", '","').replace("\n", '"\n"')[:-1],
    "typeset minus": PLAIN_CSV.replace("-", "−"),
    "units in cells": format_rows("a,b", "{1} hPa\n"),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "aligned with spaces": "  " + PLAIN_CSV.replace(",", "   ").replace("\n", " \n  "),
    "spaces and decimal commas": SEMICOLON_CSV.replace(";", " "),
    "spaces after commas": PLAIN_CSV.replace(",", ", "),
    "Excel's sep line": "sep=;\n" + SEMICOLON_CSV,
    "title": "Run 3 of 2024,\n\n" + PLAIN_CSV,
    "empty rows": PLAIN_CSV.replace("\n0.5", "\n\n  \n0.5") + ",\n\n",
    "units row": "a,b\nV,(hPa)\n" + ROWS,
    "two-row header": "Inside,Outside\n" + PLAIN_CSV,
    "savetxt": "# logged today\n# a b\n" + ROWS.replace(",", " "),
    "comments": PLAIN_CSV.replace("\n0.5", "\n# paused, then resumed\n0.5"),
    "trailing delimiter": format_rows("a,b", "{1},\n"),
    "dates": format_rows("when,a,b", "0{0}.02.2024 10:00,{1}\n"),
    "totals": format_rows("date,a,b", "2024-01-0{0},{1}\n") + "Total,12.25,5701.5\n",
    "footer": PLAIN_CSV + "End of file\n",
    "R's row names": format_rows('"a","b"', '"{0}",{1}\n'),
    "R's row names and trailing delimiters": format_rows("a,b,", "{0},{1},\n"),
    "R's row names and an empty column": format_rows('"a","b","c"', '"{0}",{1},\n'),
    "unquoted row names, dates and an empty column": format_rows(
        "date,a,b,c", "{0},2024-01-0{0},{1},\n"
    ),
    "row numbers and trailing delimiters": format_rows("n,a,b", "{0},{1},\n"),
    "R's row names, spaces and an empty column": format_rows('"a","b","c"', '"{0}",{1},\n').replace(
        ",", " "
    ),
    "timestamps and trailing delimiters": format_rows("millis,a,b", "{0}0,{1},\n"),
    "dates and trailing delimiters": format_rows("date,a,b", "2024-01-0{0},{1},\n"),
    "trailing minus": PLAIN_CSV.replace("-1.5", "1.5-").replace("-7", "(7)"),
    "pandas' index": format_rows(",a,b", "{0},{1}\n"),
    "notes over two lines": format_rows("note,a,b", '"one,\ntwo",{1}\n'),
    "UTF-16": PLAIN_CSV.encode("utf-16"),
    "Windows-1252": format_rows("a,b,T (°C)", "{1},20\n").encode("cp1252"),
    "old Mac line ends": PLAIN_CSV.replace("\n", "\r"),
    "serial monitor": "12:00:59.990 -> a,b" + format_rows("", "12:01:00.0{0}0 -> {1}\n"),
    "serial plotter": "Started\n" + "".join(f"a:{a},b:{b}\n" for a, b in VALUES),
    "B1500": format_rows(
        "SetupTitle, Run\nDimension1, 4, 4\nDimension2, 1, 1\nDataName, a, b", "DataValue, {1}\n"
    ),
    "LabVIEW": format_rows(
        "LabVIEW Measurement,\nChannels,2,\nSamples,4,4,\nDelta_X,0.01,0.01,\n"
        "***End_of_Header***,,,\nX_Value,a,b,Comment",
        ",{1}\n",
    ).replace(",", "\t"),
    "class that starts with a hash": format_rows("colour,a,b", "#ff000{0},{1}\n"),
    "unfinished last line": PLAIN_CSV + "3.2",
    "long preamble": PREAMBLE + "\n" + PLAIN_CSV,
    "Rigol": format_rows("X,a,b,Start,Increment,\nSequence,Volt,Volt,-6e-3,1e-5,", "{0},{1},\n"),
}


@pytest.mark.parametrize("expected_names", [(), ("b",)])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_to_same_columns(dialect, expected_names, write_file):
    table = parse_file(str(write_file("x.csv", DIALECTS[dialect])), expected_names)
    assert table.get_values(["a", "b"]).tolist() == VALUES


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        "My readings\n" + ROWS,
        PREAMBLE + ROWS * 3,
        "0,1\n" + ROWS,
        format_rows(",0,1", "{0},{1}\n"),
    ],
    ids=["bare", "title", "preamble", "pandas", "pandas with index"],
)
def test_headerless_table_keeps_exactly_its_data_rows(content, write_file):
    (series,) = load_inputs([write_file("x.csv", content)], create_series_port(2)).inputs
    assert series.tolist() == VALUES * content.count("2500.75")


@pytest.mark.parametrize(
    "content",
    ["v\n1,5\n1,25\n-3\n", "v\n1.5\n1.25\n-3\n", "1.5\n\n1.25\n\n-3\n\n", '"1,5"\n"1,25"\n-3'],
)
def test_single_column_parses_with_either_decimal_mark(content, write_file):
    table = parse_file(str(write_file("x.csv", content)))
    assert table.get_values(table.columns).tolist() == [[1.5], [1.25], [-3]]


def test_channel_numbers_are_parsed_as_header(write_file):
    table = parse_file(
        str(write_file("x.csv", format_rows("x-axis,1,2\nsecond,Volt,Volt", "{0}e-3,{1}\n")))
    )
    assert table.get_values(["1", "2"]).tolist() == VALUES


def test_instrument_settings_columns_are_not_inputs(write_file):
    rows = [f",,,{i * 1e-3:.3f},{i % 3 / 2}," for i in range(40)]
    rows[0], rows[1] = "Record Length,40" + rows[0][1:], "Source,CH1" + rows[1][1:]
    rows[2] = "Sample Interval,1e-3" + rows[2][1:]
    series = load_inputs([write_file("x.csv", "\n".join(rows))], create_series_port(1)).inputs[0]
    assert series.ravel().tolist() == [i % 3 / 2 for i in range(40)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN_CSV.replace("987", ""), r"line 3, column 'b': the value is missing \(NaN\)"),
        ("T\n\n" + PLAIN_CSV.replace("-1.5", "NaN"), "line 4, column 'a': the value is missing"),
        (PLAIN_CSV.replace("-1.5,1200.25", "nan,nan"), "line 2, column 'a': the value is missing"),
        (PLAIN_CSV.replace("-7,2500.75", "nan,nan"), "line 5, column 'a': the value is missing"),
        (PLAIN_CSV.replace("-1.5", "#DIV/0!"), "line 2, column 'a': '#DIV/0!' is not a number"),
        (PLAIN_CSV.replace("0.5,", "oops,"), "line 4, column 'a': 'oops' is not a number"),
        (PLAIN_CSV.replace("987", "1e60"), "line 3, column 'b': 1e\\+60 does not fit"),
        (format_rows("a,b", "{1} V\n").replace("987 V", "987 mV"), "line 3.*'987 mV'"),
        (PLAIN_CSV.replace("20.25,", ""), "line 3 has 1 cells"),
        (PLAIN_CSV.replace("20.25", "20,25"), "line 3 has 3 cells"),
        (PLAIN_CSV.replace("20.25", '"20.25'), "unmatched quotation mark"),
        (DIALECTS["notes over two lines"].replace("987", "?"), "line 4, column 'b'"),
        ('a,b\n1,"1,234"\n2,987\n', "line 2: '1,234' may have a decimal mark or a thousands"),
        ("a;b\n1;1.234\n2;987\n", "line 2: '1.234' may have a decimal mark or a thousands"),
        ("a,b\n1,5,2\n1,7,3\n0,5,2\n", "the header has 2 names, but the rows have 3 cells"),
        (format_rows("a,b,c", "{0},{1},\n"), "line 1: the rows end in a delimiter.*R's row names"),
        (format_rows("a,b,c", "s{0},{1},\n"), "R's row names"),
        (format_rows("time,a,b,c", "{0},0.{0},{1},\n"), "R's row names"),
        (format_rows("time,date,a,b", "{0},2024-01-0{0},{1},\n"), "R's row names"),
        (format_rows("a,b,c", "{0},{1},\n").replace(",", " "), "R's row names"),
        ("a,a\n" + ROWS, "several columns named 'a'"),
        ("a,b\n", "no rows of numbers"),
        (PLAIN_CSV.replace("20.25,987", '"20.25,987"'), "line 3 has 1 cells"),
        (bytes(range(256)), "is binary"),
        (PLAIN_CSV.replace("\n0.5", "\n,\n0.5"), "line 4, column 'a'.*--missing"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,z\n', "line 2 has an unmatched quotation mark"),
    ],
)
def test_parse_errors_name_location_and_cause(content, message, write_file):
    with pytest.raises(DataError, match=message):
        parse_file(str(write_file("x.csv", content))).get_values(["a", "b"])


def test_malformed_first_row_is_not_skipped_as_title(write_file):
    table = parse_file(str(write_file("x.tsv", "1\tabout 2\t3\n" + "4\t5\t6\n" * 5)))
    with pytest.raises(DataError, match=r"line 1.*'about 2'"):
        table.get_values(table.columns)


@pytest.mark.parametrize(
    "content",
    [
        "v\nabout 1.5\n" + "2\n" * 5,
        "v\nabout 0\n" + "2\n" * 5,
        "v\ninf\n" + "2\n" * 5,
        "v\n１．５\n" + "2\n" * 5,
        "date,v\n2024-01-01,lost\n" + "2024-01-02,3\n" * 5,
    ],
)
def test_malformed_first_row_is_not_parsed_as_header(content, write_file):
    with pytest.raises(DataError, match="line 2, column 'v'"):
        parse_file(str(write_file("x.csv", content))).get_values(["v"])


def test_line_numbers_count_blank_lines(write_file):
    table = parse_file(str(write_file("x.csv", PLAIN_CSV + "\n" + ROWS * 5 + "1,x\nTotal,5\n")))
    np.testing.assert_array_equal(table.get_values(["a"])[:-1], np.tile(VALUES, (6, 1))[:, :1])
    with pytest.raises(DataError, match="line 27, column 'b'"):
        table.get_values(["b"])


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1;1.234\n2;987\n", {"decimal": ","}, [1234, 987]),
        ("a;b\n1;1.234\n2;987\n", {"decimal": "."}, [1.234, 987]),
        ("a:b\n1:5\n2:7\n", {"delimiter": ":"}, [5, 7]),
        ("9,9\n8,8\na,b\n1,5\n2,7\n", {"skip_rows": 2}, [5, 7]),
        ("Время,b\n1,5\n2,7\n".encode("cp1251"), {"encoding": "cp1251"}, [5, 7]),
    ],
)
def test_options_override_detection(content, options, expected, write_file):
    table = parser.read_text_table(str(write_file("x.csv", content)), ReaderOptions(**options))
    assert table.get_values(["b"]).ravel().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("dialect", ["serial monitor", "LabVIEW"])
def test_stated_step_rate_is_read(dialect, write_file):
    assert parse_file(str(write_file("x.txt", DIALECTS[dialect]))).step_rate == 100


def test_skipped_lines_are_counted_in_the_log(write_file, read_log):
    parse_file(str(write_file("x.csv", "Run 3\n" + DIALECTS["comments"] + "End of file\n")))
    assert "1 line above the table, 1 line of comments or blanks, 1 line of totals" in read_log()


def generate_table_file(rng):
    """Return the bytes of a random table in a random dialect, its column names and its numbers."""
    row_count, column_count, digits = rng.integers(3, 40), rng.integers(1, 6), rng.integers(0, 5)
    scales = 10.0 ** rng.integers(0, 6, column_count)
    values = (rng.normal(size=(row_count, column_count)) * scales).round(digits)
    delimiter, decimal = str(rng.choice(list(",;\t| "))), str(rng.choice(list(".,")))
    # Without decimals, 1.234 for 1234 is indistinguishable from a table with three decimals.
    thousands = str(rng.choice(["", "", "'", ".,"[decimal == "."] if digits else ""]))
    is_quoted, has_dates, has_labels = rng.random(3) < 0.3
    names = [f"v{i}" for i in range(column_count)]
    rows = [["when"] * int(has_dates) + names + ["kind"] * int(has_labels)]
    for index, numbers in enumerate(values):
        marks = str.maketrans({",": thousands, ".": decimal})
        cells = [f"{x:,.{digits}f}".translate(marks) for x in numbers]
        label = str(rng.choice(["red", "#ff0000", 'say "a, b"']))
        rows.append(
            [f"2024-01-01 10:{index:02}"] * int(has_dates) + cells + [label] * int(has_labels)
        )
    buffer = io.StringIO()
    quoting = csv.QUOTE_ALL if is_quoted else csv.QUOTE_MINIMAL
    csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    text = rng.choice(["", "Run 3 at 20 °C\n\n", "# logged today\n"]) + buffer.getvalue()
    text = (text + rng.choice(["", "\n", "End of file\n"])).replace(
        "\n", rng.choice(["\n", "\r\n"])
    )
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return content, names, values


def test_random_dialects_give_the_same_numbers_or_an_error(write_file):
    error_count = 0
    for seed in range(300):
        content, names, values = generate_table_file(np.random.default_rng(seed))
        try:
            table = parse_file(str(write_file("x.csv", content)))
            actual = table.get_values(table.resolve_columns(names))
        except DataError:
            error_count += 1
        else:
            np.testing.assert_array_equal(actual, values.astype(np.float32), f"seed {seed}")
    assert error_count < 15


def test_spaces_are_stripped_before_a_quoted_cell_but_not_inside_it(write_file):
    table = parse_file(str(write_file("x.csv", 'a, b\n1, "on, ""high"""\n2, "off"\n')))
    assert table.get_labels("b") == ['on, "high"', "off"]


def test_long_column_of_single_digits_is_read_whole(write_file):
    assert len(parse_file(str(write_file("x.csv", "v\n" + "1\n2\n" * 1500)))) == 3000


def test_missing_first_row_without_header_is_not_skipped_as_title(write_file):
    with pytest.raises(DataError, match="line 1, column 'column 0': the value is missing"):
        parse_file(str(write_file("x.csv", "NaN\n1.5\n2.5\n"))).get_values(["column 0"])


def test_zero_after_an_empty_first_column_is_not_a_pandas_header(write_file):
    table = parse_file(str(write_file("x.csv", "\n\n,v\n,0\n,1.5\n,2\n")))
    assert table.get_values(["v"]).ravel().tolist() == [0, 1.5, 2]


def test_recurring_class_named_total_is_not_a_footer(write_file):
    text = "kind,a\n" + "ok,1\n" * 3 + "total loss,2\n" * 3 + "Total,9\n"
    assert (
        parse_file(str(write_file("x.csv", text))).get_labels("kind")[2:]
        == ["ok"] + ["total loss"] * 3
    )


def test_three_decimals_beside_three_digit_integers_need_the_decimal_option(write_file):
    with pytest.raises(DataError, match="--decimal"):
        parse_file(str(write_file("x.tsv", "a\tb\n1\t2.873\n2\t987\n3\t1.933\n")))
