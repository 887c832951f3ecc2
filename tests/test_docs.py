"""The manual's commands parse, its Python runs, and its links resolve."""

import re
import shlex
from dataclasses import replace
from importlib.util import find_spec

import pytest

import hwrc
from hwrc.cli import main
from tests.cli.models import build_brightness_classifier, build_leaky_integrator
from tests.docs import ROOT, read_code_blocks
from tests.toolchain import require_module, require_tool

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("export/*/*.md"))]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def iterate_shell_lines(page):
    for language, text in read_code_blocks(page):
        if language == "sh":
            yield from text.replace("\\\n", " ").splitlines()


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]|²", "", heading.lower()).replace(" ", "-") for heading in headings}


@for_each_page
def test_documented_commands_and_options_exist(page):
    for line in (*iterate_shell_lines(page), *re.findall(r"`([^`]+)`", read_prose(page))):
        if match := re.match(r"hwrc ([a-z]+)\b(.*)", line, re.DOTALL):
            command = main.get_command(None, match[1])
            assert command, line
            defined_options = {
                name for p in command.params for name in (*p.opts, *p.secondary_opts)
            }
            used_options = {
                word for word in shlex.split(match[2], comments=True) if word[:2] == "--"
            }
            assert used_options <= {*defined_options, "--help"}, line
        elif match := re.match(r"python -m\s+(sims[\w.]+)", line):
            assert find_spec(match[1]), line


@for_each_page
def test_documented_command_lines_parse(page):
    for line in iterate_shell_lines(page):
        if line.startswith("hwrc "):
            _, name, *words = shlex.split(line, comments=True)
            assert main.get_command(None, name).make_context(name, words).params


@pytest.mark.parametrize(
    "page",
    [
        *("adaptation", "arithmetic", "datasets", "hardware"),
        *("model-file", "onnx", "signals", "simulator"),
        pytest.param("verilog", marks=pytest.mark.toolchain),
    ],
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    """tests/cli/ runs those of the README, the tutorials and the Python page."""
    if page == "verilog":
        require_module("amaranth", ".[verilog]")
        require_tool("yosys", "yosys")
        require_tool("nextpnr-ice40", "nextpnr-ice40")
    monkeypatch.chdir(tmp_path)
    series = hwrc.Model(replace(build_leaky_integrator(["x"]), settings={"seed": 0}))
    series.save("model.hwrc")
    series.export("stream.onnx", streaming=True)
    hwrc.Model(build_brightness_classifier(size=8)).export("model.onnx")
    blocks = [text for language, text in read_code_blocks(f"{page}.md") if language == "python"]
    # That example needs a download.
    runnable = [text for text in blocks if "CIFAR-10-C" not in text]
    assert runnable
    exec("\n".join(runnable), {})


@for_each_page
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in find_anchors(target), link
