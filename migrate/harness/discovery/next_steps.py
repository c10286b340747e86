"""Finds the line of settings that can settle an undecided pipeline, if there is one."""

import re

from migrate.harness.discovery.value_search import Attempt, ValueSearch
from migrate.harness.results import Cause
from migrate.launch.interpreters import major_version_of

# These are errors of Python and of TensorFlow.
_OTHER_PYTHON = re.compile(
    "SyntaxError|TabError|IndentationError|name '(xrange|unicode|long)' is not defined"
)
_ONLY_TF1 = re.compile(r"tensorflow\S*' has no attribute|named 'tensorflow|tf_keras|Keras 3")
_MISSING_MODULE = re.compile(r"No module named '?(\w+)")


def setting_for(search: ValueSearch, attempt: Attempt) -> str | None:
    """Return the line for `pyproject.toml` that may mend a failed attempt: an interpreter or a value.

    Or None.
    """
    error, runtime, old = attempt.reason.error_text, search.runs.runtimes["old"], search.outline
    if _OTHER_PYTHON.search(error):
        major = major_version_of(old.code[path] for path in old.near(search.entry.scope.path))
        if major != runtime.python:
            return f'python = "tf1.15-py{major}"  # this code is Python {major}'
    if runtime.major > 1 and (attempt.reason.has(Cause.ONLY_IN_TF1) or _ONLY_TF1.search(error)):
        return 'python = "tf1.15"  # this code needs TensorFlow 1'
    if missing := _MISSING_MODULE.search(error):
        # No other interpreter brings one of the project's own modules.
        is_own = any(missing[1] in path.with_suffix("").relative_to(old.root).parts for path in old.code)
        return None if is_own else f'python = "PATH"  # an interpreter that has {missing[1]}'
    if attempt.is_hopeless or attempt.side.ran_out_of_time:
        return None
    made_up = set(search.made_up(attempt)) - set(search.guesses.given)
    # With no failure and no pipeline, the names that are blamed are only a guess.
    for name in search.blamed(attempt) if attempt.side.error or attempt.side.taps else ():
        if name in made_up and name.isidentifier():
            tried = search.guesses.value(name, attempt.choices)
            return f'values.{name} = "VALUE"  # the real one, in place of {tried}'
    return None
