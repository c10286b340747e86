"""The list of TensorFlow's calls that the analysis understands is checked against TensorFlow 1.15."""

import json
import subprocess
from pathlib import Path

import pytest

from migrate.analysis.tf import library
from migrate.analysis.tf.library import Effect

ROOT = Path(__file__).parents[2]


def test_the_list_is_what_tensorflow_gives(interpreter):
    made = subprocess.run(
        [interpreter("tf1"), ROOT / "tools/list_library_calls.py"], capture_output=True, text=True
    )
    listed = Path(library.__file__).with_name("library_calls.txt").read_text()
    assert made.stdout == listed, "run `make library-calls`"


@pytest.mark.long
def test_no_pure_call_builds_an_op_with_state(interpreter):
    pure = [name for name in library.tensorflow_calls() if not library.effects_of(name)]
    done = subprocess.run(
        [interpreter("tf1"), Path(__file__).parent / "fixtures/build_calls.py"],
        input=json.dumps(pure),
        capture_output=True,
        text=True,
    )
    built = json.loads(done.stdout.splitlines()[-1])
    assert len(built) > len(pure) / 2
    assert {name: state for name, state in built.items() if state} == {}


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        ("tf.image.decode_png", set()),
        ("tf_slim.flatten", set()),
        ("tf.contrib.slim.layer_norm", {Effect.VARIABLE}),
        ("tf.contrib.slim.bias_add", {Effect.VARIABLE}),
        ("tf.batch_scatter_update", {Effect.VARIABLE}),
        ("tf.nn.dynamic_rnn", {Effect.UNKNOWN}),
        ("tf.no_such_function", {Effect.UNKNOWN}),
    ],
)
def test_a_call_is_pure_only_if_it_is_listed_so(name, effects):
    assert library.effects_of(name) - {Effect.COLLECTION, Effect.GRAPH} == effects
