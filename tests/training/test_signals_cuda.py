import numpy as np
import pytest
import torch

from hwrc.data.tasks import narma10
from hwrc.training.ridge.regression import compute_moments
from tests.training.series import compute_score, fit_small_model, generate_tones, generate_waves

CASES = {
    "16 bits": (lambda: narma10(1500), {"units": 400, "squares": True}),
    "int8 sparse": (lambda: narma10(1500), {"state_bits": 8, "topology": "sparse", "leak": 0.3}),
    "pruned r2sp": (generate_waves, {"model": "r2sp", "units": 60, "prune": 30}),
    "audio": (generate_tones, {}),
    "windowed": (generate_waves, {"window": 6, "hop": 3}),
}


@pytest.mark.parametrize("case", CASES)
def test_module_computes_on_device_of_its_input(case):
    generate, settings = CASES[case]
    samples = generate()
    module = fit_small_model(samples, "cpu", **settings).module.to("meta")
    raw = torch.empty(2, 200 if samples.sample_rate else 3, samples.channel_count, device="meta")
    features = module.compute_features(raw).flatten(0, -2)
    assert module(raw).is_meta
    assert compute_moments(features, features[:, :1]).is_meta


@pytest.mark.cuda
@pytest.mark.parametrize("case", CASES)
def test_cuda_fit_matches_program_integers_and_cpu_score(case, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    generate, settings = CASES[case]
    samples = generate()
    on_cpu, on_cuda = (fit_small_model(samples, device, **settings) for device in ("cpu", "cuda"))
    raw = samples.inputs[0][None]
    np.testing.assert_array_equal(
        on_cpu.module.to("cuda").integers(raw), on_cpu.file.program.reference(raw)
    )
    assert compute_score(on_cuda.file, samples) == pytest.approx(
        compute_score(on_cpu.file, samples), rel=0.02
    )
    np.testing.assert_allclose(on_cuda.float_scores(raw), on_cpu.float_scores(raw), atol=0.05)
