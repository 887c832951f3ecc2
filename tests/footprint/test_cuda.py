import pytest

from hwrc.footprint.profile import profile
from hwrc.jobs.train import train_and_save
from hwrc.settings.profile import ProfileSettings


@pytest.mark.cuda
def test_profile_measures_inference_and_training_on_cuda(tmp_path):
    import torch

    paths = [tmp_path / f"{model}.hwrc" for model in ("vir", "vir-grid")]
    for path in paths:
        train_and_save("digits", output=path, model=path.stem, epochs=1)
    settings = ProfileSettings(("vit-1",), ("torch-cuda",), seconds=0.2, training_batch=32)
    report = profile(paths, settings)

    assert report.skipped == []
    assert [model.name for model in report.models] == ["vir", "vir-grid", "vit-1"]
    for model in report.models:
        (run,) = model.runs
        assert (run.target, run.device) == ("torch-cuda", torch.cuda.get_device_name())
        assert run.latency_ms > 0
        assert run.training_step_ms > 0
        # GPU memory holds the float weights, and training adds gradients and optimizer moments.
        assert run.training_bytes > run.gpu_bytes > 3 * model.totals["trainable_parameters"]
