"""Each pipeline is one row with one state, whatever runs saw it. Each command works when pasted."""

import contextlib
import shutil
import subprocess
import sysconfig
import zipfile
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from migrate.harness import verification
from migrate.harness.results import GraphDifference, GraphPart, PipelineResult, Verification, worst

BRANCHES = """def inputs(is_training):
    number, = tf.train.slice_input_producer([tf.range(8)])
    if is_training:
        return tf.train.shuffle_batch([number], 2, 9, 3)
    else:
        return tf.train.batch([number], 2)
"""
MIGRATED = "def inputs(is_training):\n    return tf.data.Dataset.range(8).batch(2)\n"
# The lines at which its branches end.
ENDS = (6, 8)


def stub_harness(patch, verdicts, crash=""):
    """Have each run report both branches of each file. The second branch gets the file's verdict."""

    def verify(request, progress):
        rows = []
        for name, verdict in verdicts.items():
            path = request.root / name
            has_queues = path.exists() and "producer" in path.read_text()
            if request.before or has_queues:
                migrates = not (request.before and has_queues)
                parts = GraphDifference(GraphPart("Add", None), GraphPart("Mul", None))
                for line, own in zip(
                    ENDS, ("equivalent", verdict if migrates else "equivalent"), strict=True
                ):
                    found = {
                        "same_graph": own == "equivalent",
                        "built_at": frozenset({(path, 4), (path, line)}),
                    }
                    found["graph_difference"] = parts if own == "different" else None
                    rows.append(
                        PipelineResult(path, line, own, "seen", "exact", 3, migrates=migrates, **found)
                    )
        whole = "different" if crash else worst(row.verdict for row in rows)
        return Verification(
            whole,
            crash if rows else "no pipeline was built",
            tuple(rows),
            reproduce="tfdata-migrate check main.py",
        )

    patch.setattr(verification, "verify", verify)


def lay_out(folder, names, migrated, more_settings=""):
    folder.settings(f'exclude = ["old/"]\n{more_settings}')
    for name in names:
        folder.write(f"old/{name}", BRANCHES)
        folder.write(name, MIGRATED if name in migrated else BRANCHES)


def states(document):
    return +Counter(document["progress"])


@settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    pipelines=st.lists(
        st.tuples(st.booleans(), st.sampled_from(["equivalent", "different", "undecided"])),
        min_size=1,
        max_size=3,
    ),
    options=st.sets(st.sampled_from(["--synthetic", "--before=old", "--tf2", "--strict", "--no-verify"])),
    targets=st.integers(0, 2),
    has_baseline=st.booleans(),
    has_new=st.booleans(),
)
def test_rows_and_tiles_sum_to_the_pipelines(new_folder, pipelines, options, targets, has_baseline, has_new):
    folder, names = new_folder(), [f"p{number}.py" for number in range(len(pipelines))]
    migrated = [name for name, (is_migrated, _) in zip(names, pipelines, strict=True) if is_migrated]
    tables = '[[tool.tfdata-migrate.verify]]\ntarget = "p0.py"\n' * targets
    more = f'baseline = "baseline.json"\n{tables}' if has_baseline else tables
    with contextlib.chdir(folder.path), pytest.MonkeyPatch.context() as patch:
        lay_out(folder, names, (), more)
        if has_baseline:
            folder.run("check", "--update-baseline")
        lay_out(folder, names, migrated, more)
        if has_new:
            folder.write("fresh.py", folder.pipeline())
        stub_harness(patch, {name: verdict for name, (_, verdict) in zip(names, pipelines, strict=True)})
        document = folder.json("report", *options, "-ohtml=report.html")
    saw_old_code = "--before=old" in options and document["targets"]
    total = len(names) + has_new - (0 if saw_old_code or has_baseline else len(migrated))
    page = (folder.path / "report.html").read_text()
    assert states(document).total() == total
    assert page.count('<details class="entry"') == total - (
        len(migrated) if has_baseline and not saw_old_code else 0
    )


def test_a_part_that_is_migrated_passes(folder, monkeypatch):
    lay_out(folder, ["a.py", "b.py"], [], 'baseline = "baseline.json"')
    folder.run("check", "--update-baseline")
    folder.write("a.py", MIGRATED)
    stub_harness(monkeypatch, {"a.py": "equivalent", "b.py": "equivalent"})
    document = folder.json("report", "--synthetic", "--before", "old")
    assert (states(document), document["status"]) == ({"migrated": 1, "fixable": 1}, 0)


def test_a_slip_in_one_branch_makes_the_pipeline_different(folder, monkeypatch):
    lay_out(folder, ["a.py", "b.py", "c.py"], ["a.py", "b.py", "c.py"])
    stub_harness(monkeypatch, {"a.py": "equivalent", "b.py": "different", "c.py": "equivalent"})
    text = folder.run("report", "--synthetic", "--before", "old", "--format", "markdown").stdout
    assert "2 of 3 migrated, 1 differs." in text and "at `b.py:6 in old`" in text
    assert "not the same: the old one has Add, and the new one Mul" in text


@pytest.mark.parametrize("verdict", ["equivalent", "undecided"])
def test_a_migration_that_crashes_is_different(folder, monkeypatch, verdict):
    lay_out(folder, ["main.py"], ["main.py"], '[[tool.tfdata-migrate.verify]]\ntarget = "main.py"')
    stub_harness(monkeypatch, {"main.py": verdict}, crash="the new program fails: NameError")
    document = folder.json("report", "--before", "old", "-ohtml=report.html")
    assert (states(document), document["status"]) == ({"different": 1}, 1)
    assert "trial equivalent" not in (folder.path / "report.html").read_text()


def test_a_target_that_is_not_migrated_says_so(folder, monkeypatch):
    lay_out(folder, ["main.py"], [], '[[tool.tfdata-migrate.verify]]\ntarget = "main.py"')
    stub_harness(monkeypatch, {"main.py": "equivalent"})
    assert "| not migrated yet |" in folder.run("report", "--before", "old", "--format", "markdown").stdout


def test_a_new_pipeline_takes_nothing_from_the_migrated(folder):
    lay_out(folder, ["a.py", "b.py"], [], 'baseline = "baseline.json"')
    folder.run("check", "--update-baseline")
    lay_out(folder, ["a.py", "b.py"], ["a.py", "b.py"], 'baseline = "baseline.json"')
    folder.write("fresh.py", folder.pipeline())
    assert states(folder.json("report")) == {"migrated": 2, "fixable": 1}
    folder.run("check", "--update-baseline")
    assert states(folder.json("report")) == {"migrated": 2, "fixable": 1}


def test_the_diff_follows_a_renamed_file(folder, monkeypatch):
    folder.write("a.py", BRANCHES)
    git = ["git", "-c", "user.name=tests", "-c", "user.email=tests@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "queues"], ["mv", "a.py", "b.py"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    folder.write("b.py", MIGRATED)
    stub_harness(monkeypatch, {"a.py": "different"})
    text = folder.run("report", "--synthetic", "--before", "HEAD", "--format", "markdown").stdout
    assert "In `b.py`" in text and "+    return tf.data.Dataset.range(8)" in text


def test_the_commands_keep_the_options_and_work_in_a_subfolder(folder, monkeypatch):
    lay_out(
        folder, ["main.py"], ["main.py"], '[[tool.tfdata-migrate.verify]]\ntarget = "main.py"\nbefore = "old"'
    )
    folder.write("deep/more.py", folder.pipeline())
    stub_harness(monkeypatch, {"main.py": "different"})
    monkeypatch.chdir("deep")
    lines = [line.strip() for line in folder.run("report", "--tf2").stdout.splitlines()]
    assert "tfdata-migrate fix --tf2 .. --verify" in lines
    pasted = [line for line in lines if line.startswith("(cd .. && ")]
    assert len(pasted) == 2
    for command in pasted:
        path = {"PATH": f"{sysconfig.get_path('scripts')}:/usr/bin:/bin"}
        assert subprocess.run(command, shell=True, env=path, capture_output=True).returncode == 0, command
    assert (folder.path / "tfdata-baseline.json").exists()


def test_the_page_works_unzipped_with_no_network(folder, monkeypatch, browser, tmp_path):
    names = [f"{top}/p{number}.py" for top in "ab" for number in range(4)]
    (folder.path / "old").mkdir()
    lay_out(folder, names, names[:1])
    stub_harness(monkeypatch, dict.fromkeys(names, "different"))
    folder.run("report", "--synthetic", "--before", "old", "-ohtml=site/report.html")
    zipfile.ZipFile(shutil.make_archive(tmp_path / "artifact", "zip", "site")).extractall(tmp_path / "opened")
    page, requests = browser.new_context(offline=True, viewport={"width": 390, "height": 500}).new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (tmp_path / "opened" / "report.html").as_uri())
    assert requests == [address] and page.locator("#progress").inner_text().startswith(
        "0 of 8 migrated, 1 differs"
    )
    assert "not the same" in page.locator("[data-state=different] .facts").last.inner_text()
    page.locator("#folders summary").click()
    column = page.locator("#folders th", has_text="Different").bounding_box()
    assert column["x"] + column["width"] <= 390
    page.get_by_label("Folder", exact=True).focus()
    for key in ["j"] * 8 + ["Enter"]:
        page.keyboard.press(key)
    assert page.get_by_label("Folder", exact=True).input_value() == ""
    page.wait_for_timeout(200)
    assert page.locator(".entry").last.locator(".body").bounding_box()["y"] < 450
