"""The rules' names, checks and pages agree. A fault under an unlisted name would never be reported."""

import ast
from pathlib import Path

from migrate import rules
from migrate.model.findings import CHECK_RULES, QUEUE_PIPELINE, RULES, SESSION_ITERATOR

FOLDER = Path(rules.__file__).parent
CHECKS = {path.name: ast.parse(path.read_text("utf-8")) for path in FOLDER.glob("checks/[!_]*.py")}


def test_each_module_of_checks_has_an_entry():
    for name, module in CHECKS.items():
        functions = {node.name for node in module.body if isinstance(node, ast.FunctionDef)}
        assert functions & {"check_script", "check_call", "check_module"}, name


def test_the_checks_give_exactly_the_listed_rules():
    calls = [node for check in CHECKS.values() for node in ast.walk(check) if isinstance(node, ast.Call)]
    given = {call.args[0].value for call in calls if ast.unparse(call.func) == "Fault"}
    assert given == set(CHECK_RULES) - {QUEUE_PIPELINE, SESSION_ITERATOR}


def test_the_pages_are_those_of_the_listed_rules():
    assert {page.stem for page in FOLDER.glob("pages/*.md")} == set(RULES)
