"""Each rule of the comparison of graphs: both of its forms are run, and its mutants must not match."""

import re
import sys
from pathlib import Path

import pytest

from migrate.harness.checks import graph_match
from migrate.harness.graphs import compare
from migrate.harness.graphs.rules import Rule
from migrate.harness.judge_pipeline import judge
from migrate.harness.samples import pairing

HELPERS = """\
NUMBERS = np.arange(24)
FEATURES = [{"n": tf.train.Feature(int64_list=tf.train.Int64List(value=[n]))} for n in range(24)]
EXAMPLES = [tf.train.Example(features=tf.train.Features(feature=one)).SerializeToString() for one in FEATURES]
numbers = Dataset.from_tensor_slices(NUMBERS)
files = Dataset.from_tensor_slices(FILES).repeat()


def number(epochs=None):
    return tf.train.slice_input_producer([NUMBERS], epochs, False)[0]


def names():
    return tf.train.string_input_producer(FILES, shuffle=False)


def table(values):
    pairs = tf.lookup.KeyValueTensorInitializer(np.int64([0, 1]), np.int64(values))
    return tf.lookup.StaticHashTable(pairs, -1)


def sparse(n):
    return tf.SparseTensor([[0]], [n], [n + 1])


"""

QUICK = (Rule.READ, Rule.MAP, Rule.SEEDS, Rule.ROWWISE)


def cases():
    """Yield a test case for each section of `graph_rules.txt`."""
    text = (Path(__file__).parent / "fixtures/graph_rules.txt").read_text()
    for part in text.split("\n=== ")[1:]:
        title, _, body = part.partition("\n")
        name, runtime = title.split()
        old, new, mutants = body.split("---\n")
        marks = () if Rule[name] in QUICK else pytest.mark.long
        yield pytest.param(
            Rule[name], runtime, old, new, mutants.strip().splitlines(), id=f"{name}-{runtime}", marks=marks
        )


def test_every_rule_has_a_case():
    assert list(dict.fromkeys(case.values[0] for case in cases())) == list(Rule)


@pytest.mark.parametrize(("rule", "runtime", "old", "new", "mutants"), list(cases()))
def test_a_rule_holds_and_rejects_its_mutants(sides, program, rule, runtime, old, new, mutants):
    def match(new, depth):
        seen = sides(program(HELPERS + old), program(HELPERS + new), runtime, depth)
        assert [side.error for side in seen] == [None, None]
        [found] = pairing.match(*seen)
        return found

    depth = "deep" if rule in (Rule.DRAWS, Rule.IMAGES) else "full"  # These draw other numbers from one seed.
    judgement = judge(match(new, depth), depth, None)
    assert (judgement.graphs.is_same, judgement.failure) == (True, None), judgement.graphs
    assert rule in judgement.graphs.rules
    assert judgement.batches
    # The samples of a restarted iterator hold one pass, so only they leave a doubt.
    assert (judgement.evidence == "none") == (rule is Rule.RESTART), judgement.notes

    for mutant in mutants:
        text, arrow, replacement = re.split(" (=>|=\\?) ", mutant)
        assert new.count(text) == 1, mutant
        comparison = graph_match.compare_match(match(new.replace(text, replacement), "short"))
        assert comparison.is_same is (False if arrow == "=>" else None), (mutant, comparison.no_rule)


def test_a_comparison_that_ends_leaves_another_its_recursion_limit():
    limit, deep = sys.getrecursionlimit(), compare._deep_recursion
    sys.setrecursionlimit(1000)
    try:
        # Two threads enter, and the first to have entered leaves.
        deep.__enter__()
        deep.__enter__()
        deep.__exit__()
        during = sys.getrecursionlimit()
        deep.__exit__()
        assert (during, sys.getrecursionlimit()) == (compare._MOST_FRAMES, 1000)
    finally:
        sys.setrecursionlimit(limit)
