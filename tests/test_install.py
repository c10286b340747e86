"""The package as a user gets it: from a wheel or a git URL, in an environment of its own."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tomllib
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
UV = shutil.which("uv", path=ROOT / ".tools/uv/bin") or shutil.which("uv")
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
pytestmark = [
    pytest.mark.skipif(not UV, reason="needs uv, which `make setup` installs"),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs git's list of the package's files"),
]


def run(*command, cwd, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHON"))}
    result = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def without_tensorflow(folder):
    """The variables of a machine that has no TensorFlow, and no build of it in its cache."""
    hidden = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH")
    kept = {name: value for name, value in os.environ.items() if name not in hidden}
    return kept | {"PATH": os.defpath, "XDG_CACHE_HOME": str(folder / "cache")}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder outside the checkout, with an empty environment and a repository of the current files."""
    folder = tmp_path_factory.mktemp("install")
    wanted = ["migrate", "pyproject.toml", "README.md", "LICENSE", ".gitignore"]
    for name in run("git", "ls-files", "-co", "--exclude-standard", *wanted, cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "repo" / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"]):
        run(*git, *step, cwd=folder / "repo")
    run(UV, "venv", "--python", sys.executable, "env", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(home):
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", "repo", cwd=home)
    [file] = (home / "dist").glob("*.whl")
    return file


def install(home, requirement):
    """Install a requirement into the environment, and return the package's installed files."""
    run(
        UV,
        "pip",
        "install",
        "--python",
        "env",
        "--reinstall-package",
        "tfdata-migrate",
        requirement,
        cwd=home,
    )
    [site] = home.glob("env/lib/*/site-packages")
    assert not list(site.glob("tensorflow*"))
    found = (path for path in site.glob("migrate/**/*") if path.is_file() and path.suffix != ".pyc")
    return sorted(path.relative_to(site).as_posix() for path in found)


def test_tensorflow_is_only_an_extra_and_the_licence_ships(wheel):
    with zipfile.ZipFile(wheel) as archive:
        folder = f"tfdata_migrate-{VERSION}.dist-info"
        metadata = message_from_bytes(archive.read(f"{folder}/METADATA"))
        assert archive.read(f"{folder}/licenses/LICENSE").startswith(b"MIT License")
    [requirement] = [line for line in metadata.get_all("Requires-Dist") if line.startswith("tensorflow")]
    assert requirement.startswith("tensorflow>=")
    assert requirement.replace('"', "'").endswith("; extra == 'tensorflow'")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_command_does_the_main_job(home, wheel, tmp_path, origin):
    installed = install(home, wheel if origin == "wheel" else f"git+{(home / 'repo').as_uri()}")
    assert installed == sorted(run("git", "ls-files", "migrate", cwd=home / "repo").splitlines())
    data = [
        "py.typed",
        "probe/boot.py",
        "rules/pages/split-fetch.md",
        "rules/topics/last-mile.md",
        "report/formats/html/templates/report.css",
    ]
    assert {f"migrate/{name}" for name in data} <= set(installed)
    project = shutil.copytree(ROOT / "samples/tfrecord_helper", tmp_path / "project")

    def tool(*arguments, **options):
        return run(home / "env/bin/tfdata-migrate", *arguments, cwd=project, **options)

    assert tool("--version") == f"tfdata-migrate, version {VERSION}\n"
    assert json.loads(tool("fix", "--format", "json"))["files"] == ["train.py"]
    assert ".map(read_example)" in (project / "train.py").read_text()
    if origin == "wheel":
        assert "split-fetch" in tool("explain", "split-fetch")
        assert "<style" in tool("report", "--format", "html")
        missing = subprocess.run(
            [home / "env/bin/tfdata-migrate", "doctor", "train.py"],
            cwd=project,
            env=without_tensorflow(tmp_path),
            capture_output=True,
            text=True,
        )
        assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)
        assert "Install this tool with its extra [tf1]" in missing.stderr


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_shell_completion(home, wheel):
    install(home, wheel)
    script = """
        eval "$(_TFDATA_MIGRATE_COMPLETE=bash_source tfdata-migrate)"
        COMP_WORDS=(tfdata-migrate ver) COMP_CWORD=1
        _tfdata_migrate_completion tfdata-migrate; echo "${COMPREPLY[@]}"
        COMP_WORDS=(tfdata-migrate fix --dif) COMP_CWORD=2 COMPREPLY=()
        _tfdata_migrate_completion tfdata-migrate; echo "${COMPREPLY[@]}"
    """
    path = f"{home / 'env/bin'}{os.pathsep}{os.environ['PATH']}"
    assert run("bash", "-c", script, cwd=home, PATH=path).split() == ["verify", "--diff"]


@pytest.mark.long
def test_the_extra_installs_without_the_lock_file_and_verifies(home, tmp_path):
    python = os.environ.get("TFDATA_MIGRATE_NEWEST_PYTHON") or pytest.skip(
        "set TFDATA_MIGRATE_NEWEST_PYTHON to the newest Python that TensorFlow supports"
    )
    run(UV, "venv", "--python", python, "env", cwd=tmp_path)
    run(UV, "pip", "install", "--no-config", "--python", "env", f"{home / 'repo'}[tensorflow]", cwd=tmp_path)
    project = shutil.copytree(ROOT / "samples/whole_arrays", tmp_path / "project")
    assert "verdict: equivalent" in run(
        tmp_path / "env/bin/tfdata-migrate", "verify", "train.py", cwd=project
    )


@pytest.mark.long
@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs a platform with TensorFlow 1.15"
)
def test_from_an_empty_environment_to_a_proven_diff(wheel, tmp_path):
    """Two projects start at once, where an earlier build was cut off."""
    run(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(UV, "pip", "install", "--no-config", "--python", "env", f"{wheel}[tf1]", cwd=tmp_path)
    stump = tmp_path / "cache/tfdata-migrate/tf1.15-python3.7/bin/python"
    stump.parent.mkdir(parents=True)
    stump.touch(0o755)
    projects = [shutil.copytree(ROOT / "samples/tfrecord_helper", tmp_path / name) for name in ("a", "b")]
    runs = [
        subprocess.Popen(
            [tmp_path / "env/bin/tfdata-migrate", "fix", "--verify"],
            cwd=project,
            env=without_tensorflow(tmp_path),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for project in projects
    ]
    outputs = [process.communicate()[0] for process in runs]
    assert [process.returncode for process in runs] == [0, 0], outputs
    assert sum("Building TensorFlow 1.15 for Python 3.7" in output for output in outputs) == 1
    for project, output in zip(projects, outputs, strict=True):
        assert "TensorFlow 1.15.5: cpu passed" in output
        assert output.splitlines()[-3:] == [
            "Written: train.py",
            "Proven: 1 of 1 converted pipeline, by the same graph",
            "Left: nothing",
        ]
        assert "tf.data.Dataset" in (project / "train.py").read_text()
