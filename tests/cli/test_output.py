from hwrc.cli.output import print_json


def test_print_json_writes_nan_and_infinity_as_null(capsys):
    print_json({"figures": [float("nan"), -float("inf"), 1.5], "label": "NaN"})
    assert capsys.readouterr().out == '{"figures": [null, null, 1.5], "label": "NaN"}\n'
