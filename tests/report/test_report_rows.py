"""A page with every kind of row, in real Chromium, at the width of a desktop and of a phone."""

import contextlib

import pytest
from playwright.sync_api import expect

from migrate.harness import verification
from migrate.harness.results import Difference, Gallery, Picture, PipelineResult, Verification

TARGETS = ["verified", "different", "undecided", "done", "spoiled"]
STATES = ["different", "different", "fixable", "fault", "undecided", "declined"]
STATES += ["fixable", "fixable", "verified", "migrated"]
TWO_READERS = """
def lines(names):
    return tf.TextLineReader().read(tf.train.string_input_producer(names))[1]
def records(names):
    return tf.TFRecordReader().read(tf.train.string_input_producer(names))[1]
def inputs(names, csv):
    if csv:
        text = lines(names)
    else:
        text = records(names)
    return tf.train.shuffle_batch([text], 4, 100, 50)
"""
WORDS_IN_PIECES = """table => {
    const walker = document.createTreeWalker(table, NodeFilter.SHOW_TEXT), range = new Range(), found = [];
    while (walker.nextNode()) {
        for (const word of walker.currentNode.data.matchAll(/[A-Za-z]+/g)) {
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) found.push(word[0]);
        }
    }
    return found;
}"""


def answer(request, progress):
    """Stub the harness with the verdict that the target's name asks for."""
    name = request.target.text.removesuffix(".py")
    verdict = {"different": "different", "spoiled": "different", "undecided": "undecided"}.get(
        name, "equivalent"
    )
    dark, light = (Picture(1, 1, bytes([level] * 3)) for level in (0, 255))
    galleries = [Gallery("field 0", 1, 1, "no shuffle", (dark,), (dark,), (False,))]
    difference = (
        Difference(3, "field 1 at [12, 0, 0]", "0.123456789", "-0.987654321") if name == "different" else None
    )
    if difference:
        galleries.append(Gallery("field 1", 3, 1, "no shuffle", (dark,), (light,), (True,)))
    given = {"evidence": "exact", "batches": 7, "migrates": True, "galleries": tuple(galleries)}
    detail = "labels are shifted" if verdict == "different" else "as it is"
    result = PipelineResult(
        request.cwd / request.target.text, 5, verdict, detail, difference=difference, **given
    )
    return Verification(
        verdict, "", (result,), device_notes={"gpu": "TensorFlow sees no GPU"}, tensorflow="2.0"
    )


@pytest.fixture(scope="module")
def address(new_folder):
    folder = new_folder()
    tables = "".join(
        f'[[tool.tfdata-migrate.verify]]\ntarget = "{target}.py"\n'
        + ('before = "old"\n' if target in TARGETS[3:] else "")
        for target in TARGETS
    )
    folder.settings(f'baseline = "baseline.json"\nexclude = ["old/"]\n{tables}')
    for name in TARGETS:
        folder.write(f"{name}.py", folder.pipeline())
        folder.write(f"old/{name}.py", folder.pipeline())
    folder.write("more/declined.py", folder.declined)
    folder.write("more/faulty.py", folder.pipeline(), folder.faulty)
    folder.write("more/readers.py", TWO_READERS)
    with contextlib.chdir(folder.path), pytest.MonkeyPatch.context() as patch:
        folder.run("check", "--update-baseline")
        folder.run("fix", "done.py", "spoiled.py")
        folder.write("fresh.py", folder.pipeline("fresh"))
        patch.setattr(verification, "verify", answer)
        folder.run("report", "-ohtml=report.html")
    return (folder.path / "report.html").as_uri()


@pytest.fixture(params=[1200, 390])
def page(request, browser, address):
    page, errors = browser.new_page(viewport={"width": request.param, "height": 500}), []
    page.on("pageerror", errors.append)
    page.goto(address)
    yield page
    page.close()
    assert not errors


def is_in_sight(page):
    """Whether the focused row lies between the filter bar and the bottom of the window."""
    row, bar = (page.locator(selector).bounding_box() for selector in ("summary:focus", "#filters"))
    return bar["y"] + bar["height"] <= row["y"] + 1 and row["y"] + row["height"] <= 501


def test_each_row_is_counted_once_and_fits_the_width(page):
    rows = page.locator(".entry")
    assert [row.get_attribute("data-state") for row in rows.all()] == STATES
    assert sum(map(int, page.locator(".tiles b").all_inner_texts())) == len(STATES)
    expect(page.locator("[data-new] .where")).to_have_text("fresh.py:5")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    for table in page.locator("table").all():
        table.scroll_into_view_if_needed()
        assert table.evaluate(WORDS_IN_PIECES) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(page.locator("[data-state=fault]")).to_contain_text("explain runners-never-started")


def test_a_difference_does_not_look_like_a_pass(page):
    with_pictures, without = page.locator("[data-state=different]").all()
    for row in (with_pictures, without):
        expect(row.locator(".aside")).to_contain_text("labels are shifted")
        expect(row.locator(".facts")).to_contain_text("differs in the exact comparison")
    expect(with_pictures.locator(".pair small")).to_have_text(["example 1: differs"])
    expect(with_pictures.locator(".difference td").first).to_have_text("3")
    expect(without.locator(".pair")).to_have_count(0)


def test_alternative_readers_are_not_chained(page):
    row = page.locator(".entry", has_text="readers.py")
    joints = "all => all.map(e => `${e.dataset.joint ?? ''} ${e.querySelector('b').textContent}`.trim())"
    old, new = (", ".join(row.locator(f".chain.{side} li").evaluate_all(joints)) for side in ("old", "new"))
    producers = "string_input_producer, and string_input_producer"
    assert old == f"{producers}, TextLineReader, and TFRecordReader, shuffle_batch"
    reading = "from_tensor_slices, shuffle, repeat, flat_map"
    assert new.startswith(f"{reading}, or {reading}, shuffle, batch")


def test_filters_count_together_survive_back_and_can_be_cleared(page):
    page.get_by_label("Folder", exact=True).select_option("more/")
    expect(page.locator("option[value=fixable]")).to_have_text("Fixable (2)")
    expect(page.locator("option[value=verified]")).to_have_text("Verified (0)")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("Folder", exact=True)).to_have_value("more/")
    expect(page.locator(".entry:visible")).to_have_count(4)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".entry:visible")).to_have_count(len(STATES))
    expect(page.get_by_role("button", name="Clear")).to_be_hidden()


def test_the_focused_row_stays_in_sight(page):
    for key in "j" * 10 + "k" * 9:
        page.keyboard.press(key)
        assert is_in_sight(page), key
    page.locator("[data-show-state=verified]").click()
    page.keyboard.press("Escape")
    expect(page.locator("[data-state=verified] summary")).to_be_focused()
    assert is_in_sight(page)
