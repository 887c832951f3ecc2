"""Training under torchrun, which runs this module as its script."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from hwrc.program import ModelFile
from hwrc.settings.images import ImageSettings
from tests.models.images import (
    TINY_SETTINGS,
    compute_test_integers,
    fit_image_model,
    generate_stripes,
)

SETTINGS = {
    "descent": TINY_SETTINGS,
    "ridge": ImageSettings(model="vir", units=16, readout="ridge"),
}
THREAD_LIMITS = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"}


def test_two_processes_produce_identical_models(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    subprocess.run(
        [sys.executable, "-m", *torchrun, f"--master-port={port}", "-m", __name__, tmp_path],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)} | THREAD_LIMITS,
        check=True,
        timeout=200,
    )
    integers = {
        path.stem: compute_test_integers(ModelFile.load(path)) for path in tmp_path.iterdir()
    }
    for name in SETTINGS:
        np.testing.assert_array_equal(integers[f"{name}0"], integers[f"{name}1"])
        assert (integers[f"{name}0"].argmax(axis=1) == generate_stripes(16).targets).all()
    single_process_file = fit_image_model(generate_stripes(384), SETTINGS["ridge"]).file
    np.testing.assert_array_equal(integers["ridge0"], compute_test_integers(single_process_file))


if __name__ == "__main__":
    for name, settings in SETTINGS.items():
        file = fit_image_model(generate_stripes(384), settings).file
        file.save(Path(sys.argv[1], f"{name}{os.environ['RANK']}.hwrc"))
    assert torch.get_num_threads() == 1, "training must not exceed OMP_NUM_THREADS"
