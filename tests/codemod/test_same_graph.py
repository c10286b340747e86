"""The comparison of graphs is the oracle for what `fix` writes."""

import shutil
import subprocess
from pathlib import Path

import program_files
import pytest
from generator import Generator

import migrate
from migrate.harness.checks import exercised, graph_match
from migrate.harness.graphs import exported, wording
from migrate.harness.graphs.compare import compare
from migrate.harness.request import Request
from migrate.harness.samples import pairing
from migrate.launch.target import Target
from migrate.source.writing import write

FIXTURES = Path(__file__).parent / "fixtures"
RUNTIMES = ["tf2", "tf1", "py2"]
# These have no rule: Python that AutoGraph rewrites inside a map, and the keys of TFRecords.
UNKNOWN = ("Python that", "ScanDataset", "the key of a TFRecord")
# For these, `verify` says "undecided".
DIFFERING = {
    3808: "a `py_func` whose result is not batched was pruned, and runs in the map",
    3837: "a `py_func` that ran after a `zip` now runs before it",
}
# The comparison has no rule yet for what these programs do, so only samples judge them.
WITHOUT_A_RULE = {
    # Python fills the queue.
    *("several-threads-with-a-shard-each", "several-threads-on-1-15", "a-fed-queue-for-each-split"),
    *("enqueue-op-is-made-apart-from-its-queue", "produce-listed-names", "bind-thread-arguments"),
    # Several reads fill one block.
    *("join-copies-loses-a-partial-block", "join-copies-without-an-end"),
    "read-batch-features",
    "make-resource-variable-that-is-the-source",
}
MOST_OTHER_MISMATCHES = 20
QUICK = [pytest.param("tf2", range(1000, 1016), id="tf2")]
LONG = [
    pytest.param(
        RUNTIMES[at % 3], range(2000 + 250 * at, 2250 + 250 * at), id=str(at), marks=pytest.mark.long
    )
    for at in range(8)
]


def changes_of(migration):
    """Return every change of behaviour that a migration lists."""
    return [change for finding in migration.findings for change in finding.listed_changes]


def is_explained(comparison, changes):
    """Whether the graphs are the same, or differ only by a listed change."""
    listed = [exercised.is_listed(mismatch, changes) for mismatch in comparison.mismatches]
    return not comparison.no_rule and all(listed)


@pytest.mark.parametrize(("runtime", "seeds"), QUICK + LONG)
def test_generated_programs_keep_their_graphs(tmp_path, workshop_at, interpreter, runtime, seeds):
    changes = {}
    for seed in seeds:
        workshop = workshop_at(tmp_path / f"{seed}-new").write(Generator(seed).program())
        shutil.copytree(workshop.folder, tmp_path / f"{seed}-old")
        migration = workshop.plan(vectorize=seed % 4 == 0)
        write(migration.files)
        changes[seed] = changes_of(migration)
    folders = "".join(f"{tmp_path}/{seed}-{side}\n" for seed in seeds for side in ("old", "new"))
    command = [interpreter(runtime), "-B", FIXTURES / "export_graphs.py", Path(migrate.__file__).parent]
    done = subprocess.run(command, input=folders, cwd=tmp_path, capture_output=True, text=True)
    assert "Traceback" not in done.stderr

    problems = {}
    for seed in seeds:
        olds, news = (sorted((tmp_path / f"{seed}-{side}").glob("graph-*.json")) for side in ("old", "new"))
        assert olds
        for paths in zip(olds, news, strict=True):
            old, new = map(exported.load, paths)
            comparison = compare(
                old, new, list(zip(range(len(old.fields)), range(len(new.fields)), strict=True))
            )
            if comparison.is_same is None and wording.why_unknown(comparison).what.startswith(UNKNOWN):
                continue
            if not is_explained(comparison, changes[seed]):
                problems[seed] = comparison.no_rule or wording.first_difference(comparison)
    assert set(problems) == set(DIFFERING).intersection(seeds), problems


@pytest.mark.long
def test_converted_programs_keep_their_graphs(tmp_path, workshop_at, runs_for):
    programs, others = program_files.in_group("converted"), []
    for program in programs:
        workshop = workshop_at(tmp_path / program.name).write(program.code)
        migration = workshop.plan()
        shutil.copy(FIXTURES / "lab.py", workshop.folder)
        overlay = {file.path: file.after for file in migration.files}
        request = Request(
            Target.parse("main.py"), workshop.folder, workshop.folder, new=overlay, device="cpu"
        )
        runs = runs_for(request, program.runtime)
        old = runs.run("old", "short")
        matches = [
            match for match in pairing.match(old, runs.run("new", "short", old)) if match.old and match.new
        ]
        explained = [
            is_explained(graph_match.compare_match(match), changes_of(migration)) for match in matches
        ]
        if not (explained and all(explained)):
            others.append(program.name)
    print(f"{len(programs) - len(others)} of {len(programs)} match")
    assert WITHOUT_A_RULE.issubset(others)
    assert len(set(others) - WITHOUT_A_RULE) <= MOST_OTHER_MISMATCHES, others
