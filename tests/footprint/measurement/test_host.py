import pytest

from hwrc.footprint.measurement import host
from tests.footprint.helpers import run_short_profile


@pytest.mark.usefixtures("stub_memory_measurement", "disable_emulation")
def test_latency_is_median_and_99th_percentile_of_durations(monkeypatch):
    durations = [1.0, *(milliseconds / 1000 for milliseconds in range(100))]
    monkeypatch.setattr(host, "time_interleaved", lambda calls, _: [durations] * len(calls))
    (run,) = run_short_profile("image.hwrc").models[0].runs
    assert (run.latency_ms, run.latency_p99_ms, run.repeats) == pytest.approx((50, 99, 101))
    assert run.throughput == pytest.approx({1: 20, 8: 160})
