"""Measures how soon diagnostics follow an edit, against libcst's time to parse the same file.

    python benchmarks/editor.py [--modules 2000] [--edits 21]
    python benchmarks/editor.py path/to/project/legacy_file.py

Without a file, it makes a large project around one of 1,000 lines. The clock runs from sending the text to
receiving its diagnostics, through a real server process, so every wait in the server counts. Edits and parses
alternate, so that both meet the same load. No given file is written to.
"""

import argparse
import asyncio
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median

import libcst
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from migrate.source.files import parse

SAMPLE = Path(__file__).resolve().parent.parent / "samples" / "tfrecord_helper" / "train.py"
LAYER = '''

def layer_{n}(inputs, width, training=False):
    """A dense layer, with dropout while training."""
    with tf.variable_scope("layer_{n}"):
        weights = tf.get_variable("weights", [inputs.shape[-1], width])
        outputs = tf.nn.relu(tf.matmul(inputs, weights) + {n})
    if training:
        outputs = tf.nn.dropout(outputs, rate=0.1)
    return outputs
'''


def make_project(root: Path, modules: int) -> Path:
    """Write a project around one legacy file of 1,000 lines, and return that file.

    It has packages of 20 modules that import each other. Every seventh has a pipeline, as in real projects.
    """
    sample = SAMPLE.read_text("utf-8")
    (root / "pyproject.toml").touch()
    for number in range(modules):
        package = root / f"package_{number // 20}"
        package.mkdir(exist_ok=True)
        (package / "__init__.py").touch()
        text = f"from {package.name} import module_{number - 1}\n" if number % 20 else ""
        text += "import tensorflow.compat.v1 as tf\n" if number % 7 else sample
        (package / f"module_{number}.py").write_text(text + layers(14))
    text = sample.replace("import numpy", "from package_0 import module_5\nimport numpy")
    head, main, tail = text.partition("\n\ndef main")
    count = -((text.count("\n") - 1000) // LAYER.count("\n"))
    (root / "train.py").write_text(head + layers(count) + main + tail)
    return root / "train.py"


def layers(count: int) -> str:
    """Return the source of `count` functions that have no input code."""
    return "".join(LAYER.format(n=n) for n in range(count))


async def measure(file: Path, edits: int) -> None:
    """Edit a file through a real server, and print the time to its diagnostics beside libcst's parse."""
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params: types.PublishDiagnosticsParams) -> None:
        published.put_nowait(params)

    async def seconds_since(start: float) -> float:
        found = (await published.get()).diagnostics
        if not any(diagnostic.code == "queue-pipeline" for diagnostic in found):
            sys.exit(f"{file} has no queue pipeline: {[diagnostic.message for diagnostic in found]}")
        return time.perf_counter() - start

    await client.start_io(str(Path(sysconfig.get_path("scripts")) / "tfdata-migrate"), "server")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())
    uri, text = file.as_uri(), parse(file, file.read_bytes()).text
    start = time.perf_counter()
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, text))
    )
    first = await seconds_since(start)

    waits, parses = [], []
    for version in range(1, edits + 1):
        await asyncio.sleep(0.2)  # Each edit is a lone one.
        edited = f"{text}\nedit_{version} = {version}\n"
        start = time.perf_counter()
        libcst.parse_module(edited)
        parses.append(time.perf_counter() - start)

        name = types.VersionedTextDocumentIdentifier(version, uri)
        change = types.TextDocumentContentChangeWholeDocument(edited)
        start = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(name, [change]))
        waits.append(await seconds_since(start))

    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    print(f"{file.name}: {len(text.splitlines())} lines, {edits} edits")
    for label, seconds in [("libcst's parse", parses), ("edit to diagnostics", waits)]:
        low, middle, high = (1000 * statistic(seconds) for statistic in (min, median, max))
        print(f"{label:20} median {middle:.0f} ms, from {low:.0f} to {high:.0f}")
    print(f"{'ratio of medians':20} {median(waits) / median(parses):.2f}")
    print(f"{'first open':20} {first:.1f} s, {first / median(parses):.0f} times the parse; reads the project")


def main() -> None:
    """Measure the given file, or one in a generated project."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, help="a Python 3 file with a queue pipeline")
    parser.add_argument("--modules", type=int, default=2000)
    parser.add_argument("--edits", type=int, default=21)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        file = args.file or make_project(Path(scratch), args.modules)
        asyncio.run(measure(file.resolve(), args.edits))


if __name__ == "__main__":
    main()
