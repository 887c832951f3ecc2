import base64
import csv
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hwrc.footprint.reporting.page import render_page
from tests.cli.models import build_brightness_classifier
from tests.footprint.helpers import MARKUP_NAME, run_profile_command, run_short_profile

pytestmark = pytest.mark.usefixtures("stub_memory_measurement", "disable_emulation")


def test_terminal_output_wraps_at_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    build_brightness_classifier(name="long" * 30).save("long.hwrc")
    assert max(map(len, run_profile_command("long.hwrc").splitlines())) <= 80


def test_model_name_is_literal_in_terminal_and_escaped_in_csv():
    build_brightness_classifier(name=MARKUP_NAME).save("markup.hwrc")
    assert MARKUP_NAME in run_profile_command("markup.hwrc --layers --csv out.csv")
    with Path("out.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["name"], row["macs"], row["basis"]) == ("'" + MARKUP_NAME, "32", "measured")


def test_html_page_is_self_contained_and_escapes_model_name():
    build_brightness_classifier(name=MARKUP_NAME).save("markup.hwrc")
    page, tags, texts = render_page(run_short_profile("markup.hwrc", "series.hwrc")), [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page)
    assert {MARKUP_NAME, "Teensy 4.1"} <= set(texts)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert not re.search(r"https?:|url\(", page)
    chart_urls = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(chart_urls) == 2
    for url in chart_urls:
        svg = ElementTree.fromstring(base64.b64decode(url.partition(",")[2]))
        assert any(MARKUP_NAME[-10:] in text for text in svg.itertext())
