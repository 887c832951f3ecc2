from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hwrc.errors import OutputPathError
from hwrc.runs import check_model_output_path, reserve_output_path
from tests.cli.models import build_leaky_integrator


def test_reserve_output_path_gives_concurrent_callers_distinct_paths(tmp_path, monkeypatch):
    def write_output(text):
        with reserve_output_path(None, "same", [".txt"]) as path:
            path.write_text(text)

    monkeypatch.chdir(tmp_path)
    texts = [str(number) for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_output, texts))
    assert sorted(path.read_text() for path in Path("runs").iterdir()) == sorted(texts)


def test_model_output_with_other_suffix_may_replace_only_a_model_file(tmp_path):
    path = tmp_path / "model.bin"
    build_leaky_integrator().save(path)
    check_model_output_path(path, [])
    path.write_text("notes")
    with pytest.raises(OutputPathError, match=r"model\.bin: hwrc did not write"):
        check_model_output_path(path, [])
