import gzip
import json
import shutil
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from migrate.cli import main
from migrate.harness import verification
from migrate.harness.results import Difference, PipelineResult, Speed, Verification

# Markup of every format, and what steers a terminal or a runner.
HOSTILE = "<img src=x onerror=alert(1)>|`a`[b](c)@team #1 {0}%0A,##[error]]]>&amp;'\"$(touch pwned)"
HOSTILE_NAME = f"::error::{HOSTILE}\n\x1b[2J\u202e\udcff.py"


def pipeline_text(name="inputs", size=2):
    """Return the source of a function with a pipeline that `fix` converts."""
    return (
        f"def {name}(numbers):\n"
        "    number, = tf.train.slice_input_producer([tf.range(len(numbers))])\n"
        f"    return tf.train.batch([number * 2], {size})\n\n\n"
    )


class Folder:
    """A project that is the current folder."""

    hostile, hostile_name = HOSTILE, HOSTILE_NAME
    pipeline = staticmethod(pipeline_text)
    declined = "for _ in 'ab': tf.train.string_input_producer(['a'], shared_name='files').dequeue()\n"
    faulty = "tf.Session().run(inputs([1, 2]))\n"

    def __init__(self, path):
        self.path = path

    def write(self, name, *parts):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text("import tensorflow as tf\n\n" + "".join(parts))

    def settings(self, text):
        (self.path / "pyproject.toml").write_text(f"[tool.tfdata-migrate]\n{text}\n")

    def write_hostile(self):
        """Adds a fixable pipeline, a declined one and a fault, in a file whose name and text are markup."""
        body = pipeline_text().replace("2)\n", f"2)  # {HOSTILE} ``` </pre></script>\x1b[2J\n")
        self.write(HOSTILE_NAME, body, self.declined.replace("\n", f"  # {HOSTILE}\n"), self.faulty)

    def run(self, *arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def json(self, *arguments):
        """Run a command, and return its JSON after validating it against the published schema."""
        document = json.loads(self.run(*arguments, "--format", "json").stdout)
        validate(document)
        return document


def validate(document):
    """Assert that a JSON document fits the published schema, and has no field that it does not describe."""
    schema = json.loads((files("migrate.report") / "schema.json").read_text())
    # The schema allows later fields. Today's output must have none that it does not describe.
    closed = [schema, *(schema["$defs"][name] for name in ("place", "note", "finding", "pipeline", "speed"))]
    for definition in [*closed, schema["$defs"]["report"]["properties"]["targets"]["items"]]:
        definition["unevaluatedProperties"] = False
    jsonschema.Draft202012Validator(schema).validate(document)


@pytest.fixture(scope="session")
def validate_json():
    return validate


@pytest.fixture(scope="session")
def validate_sarif():
    packed = Path(__file__).parent / "fixtures" / "sarif-schema-2.1.0.json.gz"
    return jsonschema.Draft4Validator(json.loads(gzip.decompress(packed.read_bytes()))).validate


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    def make():
        folder = Folder(tmp_path_factory.mktemp("project").resolve())
        folder.settings("")
        return folder

    return make


@pytest.fixture
def folder(new_folder, monkeypatch):
    folder = new_folder()
    monkeypatch.chdir(folder.path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    return folder


@pytest.fixture
def harness(monkeypatch):
    """Return a function that stubs the harness with a fixed result, and returns the list of its requests."""

    def answer(verdict, detail="", not_reached=(), **row):
        def verify(request, progress):
            requests.append(request)
            difference = Difference(3, "field 1", HOSTILE, "\x1b[2J") if verdict == "different" else None
            given = {"evidence": "exact", "batches": 7, "migrates": True, "old_speed": Speed(None, 0.5)} | row
            path = request.cwd / request.target.text
            result = PipelineResult(path, 5, verdict, f"saw {HOSTILE}\x1b[2J", difference=difference, **given)
            whole = "different" if detail else verdict
            notes = {"gpu": "TensorFlow sees no GPU"}
            return Verification(whole, detail, (result,), not_reached, device_notes=notes, tensorflow="2.0")

        requests = []
        monkeypatch.setattr(verification, "verify", verify)
        return requests

    return answer


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("put chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
