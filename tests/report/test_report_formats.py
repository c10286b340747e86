"""Each format, read back as its consumer would."""

import base64
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

from migrate.doctor import examination
from migrate.doctor.diagnosis import Diagnosis
from migrate.model.findings import Finding, Migration, Note, Place, Refusal
from migrate.project import Project
from migrate.report import formats
from migrate.report.formats import junit, markdown, sarif
from migrate.report.formats.html.stages import Stages
from migrate.report.model import Report

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def hostile(folder, harness):
    """A report with a difference, a fault, a declined pipeline and an unreadable file."""
    folder.settings('[[tool.tfdata-migrate.verify]]\ntarget = "main.py"\n')
    folder.write("main.py", folder.pipeline())
    folder.write("broken.py", "tf.train.batch(")
    folder.write_hostile()
    harness("different")
    return lambda name: folder.run("report", "--format", name).stdout


def sarif_run(folder, validate_sarif, *arguments):
    """Run a command, validate its SARIF, and return the one run in it."""
    document = json.loads(folder.run(*arguments, "--format", "sarif").stdout)
    validate_sarif(document)
    return document["runs"][0]


def test_sarif(folder, hostile, validate_sarif):
    run = sarif_run(folder, validate_sarif, "report")
    rules = run["tool"]["driver"]["rules"]
    assert [rules[result["ruleIndex"]]["id"] for result in run["results"]] == [
        "verify-different",
        "unreadable-file",
        "runners-never-started",
        *["queue-pipeline"] * 3,
    ]
    assert all(rule["help"]["text"] and 0 < len(rule["fullDescription"]["text"]) <= 1024 for rule in rules)
    assert r"\[b\](c)@team #1 {{0}}" in run["results"][0]["message"]["text"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    names = {os.fsdecode(unquote_to_bytes(place["artifactLocation"]["uri"])) for place in places}
    assert names == {"main.py", "broken.py", folder.hostile_name}
    assert all(len(place["region"]) == 4 for place in places)


def apply(raw, replacements):
    """Return a file's bytes after the replacements of a SARIF fix."""
    for replacement in reversed(replacements):
        region, content = replacement["deletedRegion"], replacement["insertedContent"]
        if "binary" in content:
            start = region["byteOffset"]
            raw = raw[:start] + base64.b64decode(content["binary"]) + raw[start + region["byteLength"] :]
            continue
        text = raw.decode()
        starts = [0, *(match.end() for match in re.finditer("\n", text))]
        start, end = (starts[region[f"{at}Line"] - 1] + region[f"{at}Column"] - 1 for at in ("start", "end"))
        raw = (text[:start] + content["text"] + text[end:]).encode()
    return raw


def notebook(text):
    cells = [{"cell_type": "code", "source": part.splitlines(True)} for part in text.split("\n\n", 1)]
    return json.dumps({"cells": cells}, indent=1).encode()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("main.py", lambda text: text.replace("\n", "\r\n").encode()),
        ("main.py", lambda text: (text.rstrip() + "  # é").encode()),
        ("main.py", lambda text: ("# coding: latin-1\n# é\n" + text).encode("latin-1")),
        ("main.ipynb", notebook),
    ],
    ids=["crlf", "open-end", "latin-1", "notebook"],
)
def test_a_sarif_fix_gives_what_fix_writes(folder, validate_sarif, name, save):
    before = save("import tensorflow as tf\n\n" + folder.pipeline())
    Path(name).write_bytes(before)
    [result] = sarif_run(folder, validate_sarif, "check")["results"]
    line = result["locations"][0]["physicalLocation"]["region"]["startLine"]
    assert b"tf.train.batch" in before.splitlines()[line - 1]
    assert "drop_remainder" in folder.run("check", "--format", "html").stdout
    [change] = result["fixes"][0]["artifactChanges"]
    folder.run("fix")
    assert before != apply(before, change["replacements"]) == Path(name).read_bytes()


def test_gitlab_has_paths_from_the_repository_and_fingerprints_that_outlive_edits(folder, monkeypatch):
    def issues():
        return json.loads(folder.run("check", "--format", "gitlab").stdout)

    Path(".git").mkdir()
    folder.write("part/main.py", folder.pipeline(), folder.declined, folder.declined)
    Path("part/pyproject.toml").touch()
    monkeypatch.chdir("part")
    before = issues()
    assert before[0]["location"] == {"path": "part/main.py", "lines": {"begin": 5}}
    assert (before[0]["check_name"], before[0]["severity"]) == ("queue-pipeline", "minor")
    folder.write("part/main.py", "\n\n", folder.pipeline(size=8), folder.declined, folder.declined)
    fingerprints = [issue["fingerprint"] for issue in before]
    assert [issue["fingerprint"] for issue in issues()] == fingerprints
    assert len(set(fingerprints)) == 3


def test_workflow_commands(folder, hostile):
    commands = [re.fullmatch(r"::(\w+) (.*?)::(.*)", line) for line in hostile("github").splitlines()]
    assert [command[1] for command in commands] == [*["error"] * 3, *["warning"] * 3, "notice"]
    assert folder.hostile in unquote(commands[0][3])
    properties = dict(pair.split("=", 1) for pair in commands[2][2].split(","))
    assert unquote(properties["file"]) == f"::error::{folder.hostile}??[2J??.py"


@pytest.mark.parametrize("name", ["text", "json"])
def test_a_log_holds_no_command(folder, hostile, monkeypatch, name):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    output = hostile(name)
    assert "onerror" in output
    assert not re.search(r"(?m)^\s*::|##\[|\x1b|\u202e", output)


def test_json_keeps_names_and_values_whole(folder, hostile):
    report = folder.json("report")
    assert report["findings"][0]["path"] == folder.hostile_name
    assert report["targets"][0]["pipelines"][0]["difference"]["old"] == folder.hostile
    assert folder.json("verify", "main.py")["verdict"] == "different"
    assert folder.json("fix", "--diff")["diff"]
    assert folder.json("fix", "--verify", "main.py")["verification"]["verdict"] == "different"


def test_junit(folder, hostile):
    suites = JUnitXml.fromstring(hostile("junit").encode())
    kinds = {suite.name: [type(case.result[0]) for case in suite] for suite in suites}
    assert kinds == {"verify main.py": [Failure, Skipped], "check": [*[Failure] * 4, Error]}
    assert (suites.tests, suites.failures, suites.errors, suites.skipped) == (7, 5, 1, 1)
    cases = [case for suite in suites for case in suite]
    assert folder.hostile in cases[0].result[0].text
    assert len({(case.classname, case.name) for case in cases}) == 7


def test_a_clean_project_passes_in_every_format(folder, validate_sarif):
    assert [folder.run("report", "--format", name).exit_code for name in formats.FORMATS] == [0] * 9
    [[case]] = JUnitXml.fromstring(folder.run("report", "--format", "junit").stdout_bytes)
    assert case.is_passed
    assert sarif_run(folder, validate_sarif, "report")["results"] == []


def test_markdown(folder, hostile):
    blocks = MARKDOWN.parse(hostile("markdown"))
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not re.search(r"[<@#|$\[]", "".join(token.content for token in inline if token.type == "text"))
    html = {block.content.strip() for block in blocks if block.type == "html_block"}
    assert html == {"<details><summary>", "</summary>", "</details>"}
    # Once in a table and once in a heading.
    assert [token.content for token in inline].count(f"::error::{folder.hostile}??[2J??.py:5") == 2
    assert sum(f"{folder.hostile} ```" in block.content for block in blocks if block.type == "fence") == 1


@pytest.mark.parametrize("verdict", ["faulty", "healthy", "undecided"])
def test_doctor_shares_the_formats(folder, monkeypatch, validate_sarif, verdict):
    folder.write("main.py")
    place = Place(folder.path / "main.py", 1)
    fault = Finding("no-files", place, "none", refusal=Refusal(Note(place, "no cure"), "Look."), help="Look.")
    diagnosis = Diagnosis(verdict, (fault,) if verdict == "faulty" else (), "it ran\x1b")
    monkeypatch.setattr(examination, "examine", lambda *arguments: diagnosis)
    names = [name for name in formats.FORMATS if name != "html"]
    done = folder.run("doctor", "main.py", *(f"-o{name}=out.{name}" for name in names))
    assert done.exit_code == ["healthy", "faulty", "undecided"].index(verdict)
    assert not any("\x1b" in Path(f"out.{name}").read_text() for name in names)
    assert folder.json("doctor", "main.py")["verdict"] == verdict
    assert len(sarif_run(folder, validate_sarif, "doctor", "main.py")["results"]) == (verdict != "healthy")
    [[case]] = JUnitXml.fromfile("out.junit")
    assert case.is_passed == (verdict == "healthy")


def test_verify_reports_its_verdict_and_not_the_findings(folder, hostile, validate_sarif):
    run = sarif_run(folder, validate_sarif, "verify", "main.py")
    assert [result["ruleId"] for result in run["results"]] == ["verify-different"]
    assert folder.run("verify", "main.py", "--format", "html").stdout.count('class="entry"') == 1
    assert "\x1b" not in folder.run("verify", "main.py").stdout


def crowded(folder, count, words=""):
    """Return a report with `count` faults, whose messages hold `words`."""

    def finding(line):
        place = Place(folder.path / "main.py", line)
        refusal = Refusal(Note(place, "no cure"), "Look.")
        return Finding("split-fetch", place, f"fault {words}", refusal=refusal, help="Look.")

    return Report("check", folder.path, Migration(tuple(map(finding, range(1, count + 1))), ()))


def test_annotations_are_cut_to_ten_and_say_so(folder):
    *errors, notice = formats.render("github", crowded(folder, 11, "x" * 5000)).splitlines()
    assert [len(error.rpartition("::")[2]) for error in errors] == [4096] * 10
    assert errors[0].endswith("[cut]")
    assert "Cut to 10 of 11" in notice


def test_sarif_is_cut_by_number_and_by_size(folder, monkeypatch):
    [run] = json.loads(formats.render("sarif", crowded(folder, 5001)))["runs"]
    assert len(run["results"]) == 5000
    assert "Cut to 5,000 of 5,001" in str(run["invocations"])
    monkeypatch.setattr(sarif, "MOST_ZIPPED_BYTES", 2500)
    [run] = json.loads(formats.render("sarif", crowded(folder, 100)))["runs"]
    assert run["results"]
    assert f"Cut to {len(run['results'])} of 100" in str(run["invocations"])


@pytest.mark.parametrize(("name", "most"), [("markdown", 1 << 20), ("comment", 65_536)])
def test_markdown_is_cut_to_size(folder, name, most):
    text = formats.render(name, crowded(folder, 300, "é" * markdown.LONGEST_TEXT))
    assert most - 5000 < len(text.encode()) <= most
    assert "Cut to fit" in text
    assert "Cut to fit" not in formats.render(name, crowded(folder, 3))


def test_junit_is_cut_to_size(folder, monkeypatch):
    monkeypatch.setattr(junit, "MOST_BYTES", 3000)
    text = formats.render("junit", crowded(folder, 50)).encode()
    kept, [note] = JUnitXml.fromstring(text)
    assert len(text) <= 3000
    assert f"Cut to {kept.tests} of 50" in note.result[0].message


def test_a_vectorizable_pipeline_gets_a_hint_unless_it_is_on(folder):
    folder.write("main.py", folder.pipeline())
    migration = Project.around(folder.path).migrate()
    findings = tuple(replace(finding, vectorizable=True) for finding in migration.findings)
    report = Report("check", folder.path, replace(migration, findings=findings))
    for name in ("text", "html"):
        assert formats.render(name, report).count("fix --vectorize") == 1
        assert "fix --vectorize" not in formats.render(name, replace(report, vectorize=True))


def test_pipelines_that_share_a_diff_each_get_their_own_stages(folder):
    folder.write(
        "main.py",
        "import numpy as np\n",
        "def line(queue):\n    return tf.TextLineReader().read(queue)[1]\n\n",
        "def train(names):\n    queue = tf.train.string_input_producer(names, shuffle=False)\n",
        "    return tf.train.shuffle_batch([line(queue), np.repeat(1, 2)], 4, 20, 10)\n\n",
        "def test(names):\n    queue = tf.train.string_input_producer(names, shuffle=False)\n",
        "    return tf.train.batch([line(queue)], 8)\n",
    )
    report = Report("check", folder.path, Project.around(folder.path).migrate())
    train, test = (" ".join(stage.name for stage in Stages().new(item.finding)) for item in report.items)
    assert test == "from_tensor_slices repeat flat_map map batch prefetch make_one_shot_iterator"
    assert train == test.replace("batch", "shuffle batch")
