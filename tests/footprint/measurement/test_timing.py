from hwrc.footprint.measurement import timing


def test_calls_alternate_and_each_gets_its_own_durations(monkeypatch):
    call_log, ticks = [], {"a": 1, "b": 2}
    monkeypatch.setattr(timing, "perf_counter", lambda: sum(map(ticks.get, call_log)) / 1024)
    calls = [lambda name=name: call_log.append(name) for name in ticks]
    a_durations, b_durations = timing.time_interleaved(calls, 0.02)
    assert "".join(call_log).count("ba") == 5
    assert (set(a_durations), set(b_durations)) == ({1 / 1024}, {2 / 1024})
    assert min(sum(a_durations), sum(b_durations)) >= 0.02
