def test_inspect_describes_ports_and_ops(cli):
    summary = cli.run_json("inspect integrator.hwrc")
    assert summary["input"]["names"] == ["a", "b"]
    assert [(op["op"], op["weight"], op["bits"]) for op in summary["ops"]] == [("Scan", "Ring", 16)]
    assert "float32 [time, 2] a, b" in cli.run("inspect integrator.hwrc").stdout
