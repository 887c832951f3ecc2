"""On which ONNX runtimes does each model give exactly its own integers?

    pip install ".[runtimes]" && make arm64 && npm install --no-save onnxruntime-web
    python -m sims.onnx_runtimes runs/*.hwrc

Each model is exported without streaming and, if it takes a series, with it. The inputs are those of
`hwrc verify` with no data: noise and extremes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import hwrc
from hwrc.targets.onnx import RUNTIMES
from sims.tables import print_table


def verify_on_runtime(model: hwrc.Model, export_path: Path, runtime: str) -> str:
    try:
        return "exact" if model.verify(export_path, runtime=runtime).equal else "differs"
    except hwrc.HwrcError:
        return "does not run"


def generate_rows(paths: list[Path], export_path: Path) -> Iterator[list[str]]:
    for path in paths:
        model = hwrc.load(path)
        for streaming in (False, True) if model.input.type.is_series else (False,):
            model.export(export_path, streaming=streaming)
            name = path.stem + ", streaming" * streaming
            yield [name, *(verify_on_runtime(model, export_path, runtime) for runtime in RUNTIMES)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, nargs="+")
    paths, header = parser.parse_args().models, ["Model", *RUNTIMES]
    with tempfile.TemporaryDirectory() as directory:
        print_table(header, generate_rows(paths, Path(directory, "model.onnx")), left=len(header))


if __name__ == "__main__":
    main()
