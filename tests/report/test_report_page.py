"""One run on real TensorFlow, and its HTML report in real Chromium."""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from junitparser import JUnitXml
from playwright.sync_api import expect

SETTINGS = '[[tool.tfdata-migrate.verify]]\ntarget = "pictures/main.py"\n'
PIXELS = """image => {
    const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    canvas.drawImage(image, 0, 0);
    return [...canvas.getImageData(0, 0, image.naturalWidth, image.naturalHeight).data];
}"""


@pytest.fixture(scope="session")
def verified(new_folder):
    folder = new_folder()
    # TensorFlow 1.15 starts in half the time.
    python = os.environ.get("TFDATA_MIGRATE_TF1_PYTHON", sys.executable)
    folder.settings(f"{SETTINGS}python = {json.dumps(python)}")
    folder.write_hostile()
    (folder.path / "pictures").mkdir()
    shutil.copy(Path(__file__).parent / "fixtures" / "pictures.py", folder.path / "pictures" / "main.py")
    with contextlib.chdir(folder.path):
        done = folder.run(
            "report", "--samples", *(f"-o{name}=report.{name}" for name in ("html", "json", "sarif", "junit"))
        )
    assert done.exit_code == 1, done.output
    return folder


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, verified):
    """Fails the test if the page asks for anything, logs an error or opens a dialog."""
    seen = []
    events = ("request", "console", "pageerror", "dialog")

    def note(event):
        seen.append(getattr(event, "url", None) or str(event))

    for kind in events:
        tab.on(kind, note)
    address = (verified.path / "report.html").as_uri()
    tab.goto(address)
    yield tab
    for kind in events:
        tab.remove_listener(kind, note)
    assert [url for url in seen if not url.startswith("data:")] == [address]


def test_one_run_writes_every_format(verified, validate_json, validate_sarif):
    report = json.loads((verified.path / "report.json").read_text())
    validate_json(report)
    validate_sarif(json.loads((verified.path / "report.sarif").read_text()))
    states = [finding["state"] for finding in report["findings"] if finding["path"] == "pictures/main.py"]
    assert states == ["verified", "different", "declined"]
    suite = next(iter(JUnitXml.fromfile(str(verified.path / "report.junit"))))
    assert (suite.name, suite.failures, suite.errors) == ("verify pictures/main.py", 1, 0)
    assert sum(case.is_passed for case in suite) == 1


def test_a_mismatch_shows_its_field_and_its_pictures(page):
    entry = page.locator("[data-state=different]")
    assert entry.locator(".difference td").all_inner_texts() == [
        "2",
        "field 0 at [1, 0, 0, 0]",
        "270.",
        "370.",
    ]
    assert entry.locator(".pair small").all_inner_texts() == ["example 1: same", "example 2: differs"]
    expect(entry.locator(".command").first).to_contain_text("tfdata-migrate verify pictures/main.py")
    same, same_too, old, new = (image.evaluate(PIXELS) for image in entry.locator("img").all())
    # The values run from 180 to 459 on one scale, and each picture has 5 by 6 pixels.
    assert (same[:4], new[-4:], len(old)) == ([0, 1, 2, 255], [253, 254, 255, 255], 5 * 6 * 4)
    assert same == same_too
    assert sum(old) < sum(new)


def test_a_pipeline_shows_its_stages_diff_and_evidence(page):
    entry = page.locator("[data-state=verified]")
    entry.locator("summary").click()
    assert entry.locator(".chain.old b").all_inner_texts() == ["slice_input_producer", "batch"]
    assert entry.locator(".chain.new b").first.inner_text() == "from_tensor_slices"
    expect(entry.locator("del .k").first).to_have_text("False")
    for words in ("exact, 2 batches, real data, TensorFlow", "GPU", "New: ", "example 2: same"):
        expect(entry).to_contain_text(words)
    expect(page.locator("[data-state=declined]").first).to_contain_text("shared_name")


def test_hostile_names_and_source_stay_text(page, verified):
    entry = page.locator("[data-state=fixable]")
    entry.locator("summary").click()
    assert entry.locator(".where").text_content() == f"::error::{verified.hostile}??[2J??.py:5"
    expect(entry.locator("del").last).to_contain_text(f"{verified.hostile} ``` </pre></script>?[2J")
    assert page.locator("script").count() == 1
    assert page.locator("[onerror], a, img:not([src^='data:image/png'])").count() == 0


def test_filters(page):
    shown = page.locator(".entry:visible")
    expect(shown).to_have_count(6)
    page.get_by_label("State", exact=True).select_option("declined")
    expect(shown).to_have_count(2)
    page.get_by_label("Folder", exact=True).select_option("pictures/")
    expect(page.locator("output")).to_have_text("1 of 6")
    page.locator("[data-show-state=fixable]").click()
    expect(shown.locator(".badge")).to_have_text(["Fixable"])


def test_the_keyboard_alone_is_enough(page):
    page.keyboard.press("/")
    page.keyboard.type("PICTURES batch")
    expect(page.locator(".entry:visible")).to_have_count(2)
    for key in ("Enter", "j", "j", "Enter", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".entry[open]")).to_have_attribute("data-state", "verified")
    page.keyboard.press("Tab")
    expect(page.locator("[data-state=verified] summary")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".entry:visible")).to_have_count(6)


def test_dark_mode(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colours = page.evaluate("(s => [s.backgroundColor, s.color])(getComputedStyle(document.body))")
        return [sum(map(int, colour[4:-1].split(","))) // 3 for colour in colours]

    (dark_page, dark_text), (light_page, light_text) = brightness("dark"), brightness("light")
    assert max(dark_page, light_text) < 60
    assert min(dark_text, light_page) > 200
