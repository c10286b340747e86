"""The GitHub action, the example workflow and the pre-commit hook."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

REPOSITORY = Path(__file__).parents[2]
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())


def git(*arguments, cwd="."):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, cwd=cwd)


def run_report_step(tmp_path, inputs):
    """Run the action's last step as a runner would, in this environment instead of a newly installed one."""
    (tmp_path / "tfdata-migrate").symlink_to(sys.prefix)
    values = {f"${{{{ inputs.{k} }}}}": inputs.get(k, v["default"]) for k, v in ACTION["inputs"].items()}
    step = ACTION["runs"]["steps"][-1]
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    return subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        env=os.environ | runner | {name: values[expression] for name, expression in step["env"].items()},
        cwd=values[step["working-directory"]],
        capture_output=True,
        text=True,
    )


def test_the_action_reports_and_its_inputs_stay_text(folder, tmp_path):
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    name = f"-{folder.hostile}="
    folder.write("old.py", folder.pipeline())
    folder.run("check", "--update-baseline", f"--baseline={name}.json")
    folder.write("new.py", folder.pipeline("fresh"))
    done = run_report_step(tmp_path, {"output-directory": name, "baseline": f"{name}.json", "before": name})
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("::error title=tfdata-migrate (queue-pipeline),file=new.py,line=5")
    assert "Failed: 1 new finding" in (tmp_path / "summary").read_text()
    assert json.loads(Path(name, "report.json").read_text())["baseline"]["known"] == 1
    assert len(os.listdir(name)) == 6
    assert not Path("pwned").exists()


def test_the_action_refuses_a_misspelled_flag(folder, tmp_path):
    done = run_report_step(tmp_path, {"verify": "no"})
    assert (done.returncode, "true or false" in done.stdout) == (2, True)


def test_actionlint_passes_the_example_workflow(folder):
    actionlint = shutil.which("actionlint") or pytest.skip("put actionlint on PATH")
    example = (REPOSITORY / "docs/examples/github-workflow.yml").read_text()
    # With the action at hand, actionlint also checks that, and the inputs that it is given.
    local = example.replace("OWNER/tfdata-migrate@REVISION", "./")
    assert local != example
    git("init")
    shutil.copy(REPOSITORY / "action.yml", ".")
    Path(".github/workflows").mkdir(parents=True)
    for name, text in (("example", example), ("local", local)):
        Path(f".github/workflows/{name}.yml").write_text(text)
    done = subprocess.run([actionlint], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.long
def test_pre_commit_installs_the_hook_and_stops_new_queue_code(folder, tmp_path):
    """This installs from a package index, as users do."""
    tool = tmp_path / "tool"
    shutil.copytree(REPOSITORY / "migrate", tool / "migrate", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, tool)
    folder.settings('baseline = "baseline.json"')
    folder.write("old.py", folder.pipeline())
    folder.run("check", "--update-baseline")
    folder.write("new.py", folder.pipeline("fresh"))
    for repository in (tool, "."):
        git("init", cwd=repository)
        git("add", ".", cwd=repository)
    git("commit", "-m", "The tool", cwd=tool)
    done = subprocess.run(
        [sys.executable, "-m", "pre_commit", "try-repo", tool, "tfdata-migrate"],
        # Compiling the dependencies would take most of the time.
        env=os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache"), "PIP_COMPILE": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    assert "new.py:5:12" in done.stdout
    assert "Baseline: 1 new, 1 known" in done.stdout


def test_the_action_finds_the_library_of_a_python_that_cannot(tmp_path):
    python = tmp_path / "tool" / "bin" / "python"
    python.parent.mkdir(parents=True)
    starts = f'[[ $LD_LIBRARY_PATH == "/own:{tmp_path}/tool/lib" ]] || exit 127'
    makes = """[[ $2 != venv ]] || { mkdir -p "$3/bin"; tee "$3"/bin/{python,tfdata-migrate} < "$0"; }"""
    makes += """\n[[ $2 != venv ]] || chmod +x "$3"/bin/*"""
    python.write_text(f"#!/bin/bash\n{starts}\n{makes}\n")
    python.chmod(0o755)
    given = {
        "TOOL_PYTHON": str(python),
        "RUNNER_TEMP": str(tmp_path),
        "LD_LIBRARY_PATH": "/own",
        "VERIFY": "true",
    }
    for step in ACTION["runs"]["steps"][1:]:
        subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=os.environ | given, check=True)


def test_the_example_may_upload_from_a_private_repository():
    example = yaml.safe_load((REPOSITORY / "docs/examples/github-workflow.yml").read_text())
    assert example["permissions"] == {"actions": "read", "contents": "read", "security-events": "write"}


def test_an_unreadable_file_does_not_spoil_the_sarif_upload(folder, validate_sarif):
    folder.write("old.py", folder.pipeline())
    folder.write("broken.py", folder.pipeline(), "(")
    done = folder.run("check", "--format", "sarif")
    validate_sarif(json.loads(done.stdout))
    [run] = json.loads(done.stdout)["runs"]
    assert (done.exit_code, run["invocations"][0]["executionSuccessful"]) == (2, True)
    assert [result["ruleId"] for result in run["results"]] == ["unreadable-file", "queue-pipeline"]
    assert {key for result in run["results"] for key in result["partialFingerprints"]} == {"tfdataMigrate/v1"}


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python reads it")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('name = f"{names["a"]}"', "install this tool with a newer Python"),
        ("type Pair = tuple[int, int]", "install this tool with a newer Python"),
        ('name = f"{names[', "neither Python 3 nor Python 2"),
    ],
)
def test_newer_syntax_is_told_from_broken_syntax(folder, line, cause):
    folder.write("new.py", folder.pipeline(), line)
    assert cause in folder.run("check").output
