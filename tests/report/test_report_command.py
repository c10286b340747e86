"""`report`, and what the other commands share with it."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from migrate.cli import progress
from migrate.harness import verification
from migrate.harness.results import Unreached, Verification
from migrate.harness.samples.observations import Runtime
from migrate.project import Project

TARGET = '[[tool.tfdata-migrate.verify]]\ntarget = "main.py"\n'


@pytest.fixture
def known(folder):
    """Return a project with one target, whose pipeline is in the baseline."""
    folder.settings(f'baseline = "baseline.json"\n{TARGET}')
    folder.write("main.py", folder.pipeline())
    folder.run("check", "--update-baseline")
    return folder


@pytest.mark.parametrize(
    ("answer", "state", "status"),
    [
        ({"verdict": "equivalent"}, "verified", 0),
        ({"verdict": "different"}, "different", 1),
        ({"verdict": "undecided"}, "undecided", 2),
        ({"verdict": "equivalent", "detail": "the new program fails"}, "different", 1),
        ({"verdict": "equivalent", "migrates": False}, "fixable", 0),
    ],
)
def test_states_and_exit_codes(known, harness, answer, state, status):
    harness(**answer)
    report = known.json("report")
    assert (report["findings"][0]["state"], report["status"]) == (state, status)
    assert known.run("report").exit_code == status


def test_an_untried_branch_is_not_verified(known, harness):
    harness("equivalent", not_reached=(Unreached(known.path / "main.py", 4),))
    assert known.json("report")["findings"][0]["state"] == "fixable"
    assert "Verified only in part" in known.run("report", "--format", "html").stdout


def test_a_known_declined_pipeline_fails_verify_but_not_the_report(known, harness):
    known.write("main.py", "\n\n", known.declined)
    known.run("check", "--update-baseline")
    harness("undecided")
    assert (known.run("report").exit_code, known.run("verify", "main.py").exit_code) == (0, 2)


def test_the_advice_converts_only_what_is_verified(known, harness):
    harness("equivalent")
    known.write("other.py", known.pipeline())
    assert "tfdata-migrate fix --strict main.py\n" in known.run("report", "--strict").stdout
    known.write("main.py", known.pipeline(), known.pipeline("untried"))
    advice = known.run("report").stdout
    assert advice.count("tfdata-migrate fix") == advice.count("tfdata-migrate fix --verify") == 1


def test_the_advice_names_the_script_that_starts_the_runners(known, harness):
    harness("equivalent")
    known.write("other.py", known.pipeline("untried"))
    known.write("run.py", "import main\n\nbatch = main.inputs([1])\ntf.train.start_queue_runners()\n")
    advice = known.run("report").stdout
    assert "tfdata-migrate fix main.py run.py\n" in advice
    assert "also names `run.py`, where it only adapts calls" in " ".join(advice.split())
    known.run("fix", "main.py", "run.py")
    assert "start_queue_runners" not in Path("run.py").read_text()


def test_the_advice_points_at_listed_changes(known, harness):
    harness("equivalent")
    assert "listed change" not in known.run("report").stdout
    known.write("main.py", known.pipeline(), "tf.set_random_seed(1)\n")
    assert "Convert 1 verified pipeline. First read 1 listed change" in known.run("report").stdout
    assert "1 listed change" in known.run("report", "--format", "html").stdout.partition('class="aside"')[2]


def test_the_advice_tells_faults_that_fix_cures_from_others(folder):
    folder.write("main.py", folder.pipeline(), folder.faulty)
    advice = folder.run("report").stdout
    assert "1. Look at 1 fault that the code has today, and that `fix` cures." in advice
    advice = folder.run("report", "--ignore", "queue-pipeline").stdout
    assert "1. Mend 1 fault that `fix` does not cure." in advice and "Look at" not in advice


def test_the_advice_on_a_baseline_works_as_printed(folder):
    folder.write("main.py", folder.pipeline())
    advice = folder.run("report").stdout
    assert folder.run(*re.search(r"tfdata-migrate (check .*)", advice)[1].split()).exit_code == 0
    folder.settings(re.search("`(baseline = .*?)`", advice)[1])
    assert folder.run("report").exit_code == 0


def test_a_target_without_queues_is_not_shown_as_proof(known, harness):
    harness("equivalent")
    assert "proves nothing" not in known.run("report").stdout
    known.write("main.py", "dataset = tf.data.Dataset.range(4)\n")
    harness("equivalent", migrates=False)
    assert "`main.py` reached no pipeline that `fix` converts" in known.run("report").stdout
    assert "| `main.py` | nothing to compare |" in known.run("report", "--format", "markdown").stdout


def test_a_target_names_the_branch_that_it_built(known, harness):
    harness("equivalent")
    assert "**Target:** `main.py`\n" in known.run("report", "--format", "markdown").stdout
    known.write("main.py", "\n", known.pipeline())
    assert "**Target:** `main.py`, at `main.py:5`" in known.run("report", "--format", "markdown").stdout


def test_targets_get_their_settings_and_run_in_the_root(known, harness, monkeypatch):
    own = 'arguments = ["a b"]\npython = "old"\nsynthetic = true\nbatches = 3\ntimeout = 9\ndevice = "cpu"\n'
    known.settings(TARGET + own + TARGET)
    Path("below").mkdir()
    monkeypatch.chdir("below")
    requests = harness("equivalent")
    assert known.json("report", "--python", "env/python")["findings"][0]["path"] == "../main.py"
    first, second = requests
    assert (first.arguments, first.python, first.synthetic) == (("a b",), "old", True)
    assert (first.batches, first.timeout, first.device, first.cwd) == (3, 9, "cpu", known.path)
    assert second.python == str(known.path / "below/env/python")
    assert b"tf.data" in second.new[known.path / "main.py"]
    assert (known.json("report", "--no-verify")["targets"], len(requests)) == ([], 2)


def test_a_migration_by_hand_is_shown_with_its_diff(folder, harness):
    folder.settings(f'exclude = ["old/"]\n{TARGET}')
    folder.write("old/main.py", folder.pipeline())
    folder.write("main.py", "dataset = tf.data.Dataset.range(4)\n")
    harness("equivalent")
    assert folder.json("report", "--before", "old")["progress"]["migrated"] == 1
    assert "+dataset = tf.data" in folder.run("report", "--before", "old", "--format", "markdown").stdout
    folder.write("main.py", folder.pipeline())
    harness("equivalent", migrates=False)
    assert folder.json("report", "--before", "old")["progress"]["migrated"] == 0


def test_a_target_that_cannot_start_is_undecided_and_the_files_are_written(known):
    known.settings(TARGET.replace("main", "absent"))
    done = known.run("report", "-o", "json=out/report.json", "-o", "text=out/report.txt")
    [target] = json.loads(Path("out/report.json").read_text())["targets"]
    assert (done.exit_code, target["verdict"]) == (2, "undecided")
    assert "absent.py: no such file" in target["detail"]
    assert Path("out/report.txt").read_text() == done.stdout


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ([], "baseline = true", "'baseline' must be a string"),
        ([], "baselin = 'a'", "did you mean 'baseline'"),
        ([], "verify = ['main.py']", "begin each with [[tool.tfdata-migrate.verify]]"),
        ([], TARGET[1:].replace("]]", "]"), "begin each with [[tool.tfdata-migrate.verify]]"),
        ([], TARGET + TARGET.replace("target", "script"), "table 2: there is no setting 'script'; choose"),
        ([], "verify = [{python = 'a'}]", 'target = "train.py"'),
        ([], TARGET + "arguments = '--fast'", "must be a list of strings"),
        ([], TARGET + "batches = true", "must be a whole number"),
        ([], TARGET + "timeout = nan", "must be a positive number"),
        ([], TARGET + "strict = true", "move the setting 'strict' up"),
        ([], "baseline = 'absent.json'", "write it with --update-baseline"),
        (["--update-baseline"], "", "name the file with --baseline"),
        (["--update-baseline", "--ignore", "split-fetch"], "baseline = 'a'", "takes the whole project"),
        (["-o", "report.html"], "", "expected FORMAT=FILE"),
        (["-o", "html=."], "", "is a folder"),
        (["-o", "html=pyproject.toml/a"], "", "cannot write"),
        (["-o", "html=a", "-o", "json=a"], "", "twice"),
    ],
)
def test_mistakes_get_one_line(folder, arguments, settings, message):
    folder.settings(settings)
    done = folder.run("check", *arguments)
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


@pytest.mark.parametrize("text", ["tool = 1", "[tool]\ntfdata-migrate = []", "[tool.tfdata_migrate]"])
def test_the_settings_must_be_the_right_table(folder, text):
    Path("pyproject.toml").write_text(text)
    done = folder.run("report")
    assert (done.exit_code, "[tool.tfdata-migrate]" in done.stderr) == (2, True)


@pytest.mark.parametrize("command", ["check", "fix", "report"])
def test_ctrl_c_exits_130(folder, monkeypatch, command):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(Project, "migrate", interrupt)
    assert folder.run(command).exit_code == 130


@pytest.mark.parametrize(
    "arguments",
    [["verify", "main.py"], ["fix", "--verify", "main.py"], ["report"]],
    ids=lambda words: words[0],
)
def test_the_reproduce_command_keeps_vectorize(known, monkeypatch, arguments):
    tf2 = Runtime("2.0", [], 3, None, False)
    monkeypatch.setattr(verification.Runs, "survey", lambda runs: runs.runtimes.update(old=tf2, new=tf2))
    monkeypatch.setattr(verification, "_judge", lambda *arguments: Verification("different"))
    assert (
        "reproduce: tfdata-migrate verify main.py --vectorize\n"
        in known.run(*arguments, "--vectorize").stdout
    )


def test_a_terminal_gets_a_progress_line_that_is_erased(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with progress.progress_line() as show:
            show("reading \x1b.py")
        stream.write("end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(screen, 100)
    os.close(screen)
    assert shown == b"\r\x1b[Kreading ?.py\r\x1b[Kend"


@pytest.mark.parametrize("arguments", [["--help"], ["check", "--format", "json"]])
def test_slow_libraries_wait_until_they_are_needed(folder, arguments):
    code = "import sys, migrate.cli\ntry: migrate.cli.main()\nfinally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0
    assert not {"jinja2", "numpy", "libcst", "pygments", "rich"} & set(done.stderr.split())


@pytest.mark.parametrize("table", ["tool.tfdata-migrat", "tfdata-migrate", "tool.tfdata_migrate"])
def test_a_misspelled_table_is_named(folder, table):
    (folder.path / "pyproject.toml").write_text(f"[{table}]\nexclude = ['old/']\n")
    done = folder.run("check")
    assert done.exit_code == 2 and f"[{table}] is not read" in done.stderr


@pytest.mark.parametrize("pattern", ["old\\", "[z-a]"])
def test_a_bad_pattern_is_named(folder, pattern):
    done = folder.run("check", "--exclude", pattern)
    assert done.exit_code == 2 and f"{pattern!r} is no pattern" in done.stderr


def test_a_full_disk_is_named(folder, monkeypatch):
    folder.write("main.py", folder.pipeline())
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    done = folder.run("verify", "main.py")
    assert done.exit_code == 2 and "is full" in done.stderr


def test_a_fault_that_is_only_likely_fails_no_run(folder):
    folder.write(
        "main.py",
        "pair = tf.train.slice_input_producer([tf.range(4), tf.range(4)])\n",
        "batch1, batch2 = tf.train.batch(pair, 2)\n",
        "sess = tf.Session()\ntf.train.start_queue_runners(sess)\n",
        "print(sess.run(batch1) + sess.run(batch2))\n",
    )
    done = folder.run("check", "--ignore", "queue-pipeline")
    assert done.exit_code == 0 and "warning[split-fetch]" in done.stdout
