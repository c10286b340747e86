"""An interpreter that cannot import TensorFlow gets its cause and its cure named."""

import contextlib

import pytest

from migrate.launch.process import Probe
from migrate.model.findings import UserError

PROTOBUF = "TypeError: Descriptors cannot not be created directly.\nMore information: https://example.com"


@pytest.mark.parametrize(
    ("script", "phrase"),
    [
        (f"echo '{PROTOBUF}' >&2; exit 1", r"\(TypeError: Descriptors .*protobuf<3.21"),
        ("kill -ILL $$", "SIGILL .* AVX"),
        ("exit 3", r"\(exit status 3\); name the project's interpreter"),
    ],
)
def test_the_cause_is_named(tmp_path, script, phrase):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    with (
        contextlib.closing(Probe(str(python), tmp_path, tmp_path)) as probe,
        pytest.raises(UserError, match=phrase),
    ):
        probe.run({}, 30)
