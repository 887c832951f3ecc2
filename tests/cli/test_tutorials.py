"""Runs each tutorial's commands in order, on generated input files."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

from tests.docs import read_code_blocks
from tests.toolchain import require_module, require_tool


def run_tutorial(page, cli, **extra_options):
    """Run the code blocks of `page`, and return the output of each command by its name.

    `extra_options` maps a subcommand to options that shorten its run time.
    """
    outputs = {}
    for language, text in read_code_blocks(page):
        if language == "python":
            exec(text, {})
        elif language == "c":
            Path("main.c").write_text(text)
        elif language == "sh":
            for line in text.splitlines():
                program, name, *_ = line.split()
                if program == "hwrc":
                    outputs[name] = cli.run(
                        line.removeprefix("hwrc") + extra_options.get(name, "")
                    ).output
                elif program not in ("pip", "sudo"):
                    command = re.sub("^python", lambda _: shlex.quote(sys.executable), line)
                    outputs[program] = subprocess.check_output(command, shell=True, text=True)
    return outputs


def test_photo_tutorial_classifies_new_photo_with_hwrc_and_pi_kit(cli):
    rng = np.random.default_rng(0)

    def write_photo(path, colour, size=(48, 64)):
        pixels = rng.integers(80, size=(*size, 3), dtype=np.uint8)
        pixels[..., colour] += 150
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)

    for colour, label in enumerate(["apple", "lime"]):
        for i, suffix in enumerate(["JPG", "png", "webp"] * 2):
            write_photo(f"photos/{label}/IMG {i}.{suffix}", colour, (40 + 9 * i, 64))
    write_photo("new.jpg", 1)
    extra_options = {"train": " --units 16 --epochs 10", "profile": " --seconds 0.01"}
    outputs = run_tutorial("tutorial-photos.md", cli, **extra_options)
    assert "new.jpg,lime" in outputs["run"]
    assert "new.jpg,lime" in outputs["python"]


@pytest.mark.toolchain
def test_sensor_tutorial_firmware_gets_the_score_that_train_printed(cli):
    require_tool("cc", "gcc")
    require_tool("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    require_tool("qemu-system-arm", "qemu-system-arm")
    rng = np.random.default_rng(0)

    def write_log(path):
        amplitudes = np.repeat(rng.permutation(9) % 3, rng.integers(300, 500, 9))
        steps = np.arange(len(amplitudes))
        motion = amplitudes[:, None] * np.sin(steps[:, None] / 4 + rng.uniform(0, 6, 3))
        table = pd.DataFrame(rng.normal(motion, 0.1), columns=["ax", "ay", "az"])
        table["az"] += 9.81
        table.insert(0, "time_s", steps / 50)
        table["activity"] = np.array(["idle", "walk", "run"])[amplitudes]
        Path(path).parent.mkdir(exist_ok=True)
        table.to_csv(path, index=False, float_format="%.3f")

    for name in ("logs/ann", "logs/bob", "logs/cy", "logs/di", "new-people/eve"):
        write_log(f"{name}.csv")
    outputs = run_tutorial("tutorial-sensors.md", cli)
    assert "3 channels (ax, ay, az)" in outputs["train"]
    *labels, summary = outputs["./classify"].splitlines()
    assert labels == re.findall(r"eve\.csv,\d+,(\w+),", outputs["run"])
    correct_count, decision_count = map(int, re.findall(r"\d+", summary))
    assert 0.8 < correct_count / decision_count < 1
    assert f"integer     {correct_count / decision_count:.2%} accuracy" in outputs["train"]
    assert "instructions" in outputs["profile"]


@pytest.mark.toolchain
def test_keyword_tutorial_firmware_detects_the_events_of_hwrc_run(cli):
    require_tool("cc", "gcc")
    rng, sample_rate = np.random.default_rng(0), 8000
    frequencies = {"yes": 500, "no": 1100, "tree": 2300, "_silence_": 0}

    def synthesize_word(word):
        times = np.arange(sample_rate) / sample_rate
        envelope = np.exp(-(((times - rng.uniform(0.3, 0.7)) / 0.12) ** 2))
        tone = np.sin(2 * np.pi * frequencies[word] * rng.uniform(0.95, 1.05) * times)
        return rng.normal(rng.uniform(0.2, 0.4) * envelope * tone, 0.002)

    for word in frequencies:
        Path("speech", word).mkdir(parents=True)
        for index in range(25):
            soundfile.write(f"speech/{word}/{index}.wav", synthesize_word(word), sample_rate)
    words = ["yes", "tree", "no", "no", "tree", "yes"]
    clips = [synthesize_word(name) for word in words for name in ("_silence_", word)]
    Path("labelled").mkdir()
    soundfile.write("labelled/kitchen.wav", np.concatenate([*clips, clips[0]]), sample_rate)
    rows = (f"{2 * index + 1},{2 * index + 2},{word}\n" for index, word in enumerate(words))
    Path("labelled/kitchen.csv").write_text("".join(rows))

    outputs = run_tutorial("tutorial-keywords.md", cli, train=" --units 32 --no-tune")
    events = re.findall(r"kitchen\.wav,([\d.]+),(\w+),", outputs["run"])
    assert [label for _, label in events] == ["yes", "no", "no", "yes"]
    assert outputs["tail"] == "".join(f"{float(time):.3f} {label}\n" for time, label in events)
    assert "100.0% recall, and 0 false alarms an hour" in outputs["eval"]


@pytest.mark.toolchain
def test_fpga_tutorial_beats_persistence_and_reports_luts(cli):
    require_module("reservoirpy", "reservoirpy")
    require_module("amaranth", ".[verilog]")
    for tool in ("iverilog", "yosys", "nextpnr-ice40"):
        require_tool(tool, tool)
    outputs = run_tutorial("tutorial-fpga.md", cli)
    nrmse, persistence_nrmse = map(float, re.findall(r"(\S+) NRMSE", outputs["eval"]))
    assert nrmse < persistence_nrmse / 5
    assert "LUTs" in outputs["profile"]
