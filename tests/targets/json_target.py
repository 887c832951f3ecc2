"""A minimal target for the recipe in docs/architecture.md: a chain of affine maps as JSON."""

import json

from hwrc.targets.base import ExportOption, Kit, Platform, PlatformCost, Target
from hwrc.targets.writing import write_export


def build_op_table():
    from hwrc.program import MatMul
    from hwrc.program.dispatch import OpTable

    table = OpTable("JSON")

    @table.register(MatMul)
    def encode_matmul(op):
        bias = 0 if op.bias is None else op.bias.tolist()
        return {"weight": op.weight.to_dense().tolist(), "bias": bias}

    return table


class JsonTarget(Target):
    name = "affine"
    help = "Affine layers as JSON."
    suffixes = (".json",)
    options = (ExportOption("indented", "JSON: one value on each line."),)
    runtimes = ("numpy-int64", "numpy-int8")
    kits = (Kit("notebook"),)
    platforms = (Platform("json-rom"),)

    def check_program(self, program, **options):
        build_op_table().legalize(program)

    def export_model(self, file, path, **options):
        text = self._encode_model(file, **options)
        return write_export(path.parent, {path.name: text.encode()})

    def run_export(self, path, program, raw, runtime=None):
        import numpy as np

        dtype = (runtime or self.runtimes[0]).removeprefix("numpy-")
        x = program.input.quantize(raw)
        for layer in json.loads(path.read_text())["layers"]:
            x = (x @ np.array(layer["weight"]).T + layer["bias"]).astype(dtype)
        return x.astype(np.int64)

    def measure_cost(self, file, platform, raw, **options):
        return PlatformCost("estimated", flash_bytes=len(self._encode_model(file, **options)))

    def _encode_model(self, file, indented=False):
        table = build_op_table()
        layers = [
            table.get_handler(node.op)(node.op) for node in table.legalize(file.program).nodes
        ]
        document = {"comment": "written by hwrc", "layers": layers}
        return json.dumps(document, indent=1 if indented else None)
