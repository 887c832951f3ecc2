import subprocess
from pathlib import Path

from hwrc.inference.adaptation import learn_examples
from hwrc.program.adaptation.learned_state import encode_learned_state
from hwrc.targets.c import export_c
from tests.program.adaptation.programs import build_adaptable_model
from tests.targets.c.support import get_gcc_toolchain


def test_restore_accepts_python_state_and_resets_after_every_torn_write(tmp_path):
    file, inputs, targets = build_adaptable_model("pooled")
    export_c(file, tmp_path / "model.c", adapt=True)
    sources = tmp_path / "model.c", Path(__file__).with_name("restore_learned.c")
    compiler = get_gcc_toolchain("-DHWRC_NO_FLOAT", f"-I{tmp_path}").compiler
    subprocess.run([*compiler, *sources, "-o", tmp_path / "restore"], check=True)

    factory = encode_learned_state(file.program)
    learned = encode_learned_state(learn_examples(file, inputs, targets).program)
    other_model = encode_learned_state(build_adaptable_model("windowed")[0].program)
    torn = [learned[:length].ljust(len(learned), b"\xff") for length in range(len(learned))]
    states = b"".join([learned, other_model, *torn])
    output = subprocess.run(tmp_path / "restore", input=states, capture_output=True, check=True)

    def format_line(status, state):
        return f"{status} {int.from_bytes(state[:4], 'little')}"

    expected = [format_line(0, learned), *[format_line(-1, factory)] * (1 + len(torn))]
    assert output.stdout.decode().splitlines() == expected
