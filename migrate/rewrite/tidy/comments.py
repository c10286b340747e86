"""What becomes of the comments about the queues. A sentence goes whole or stays as it is."""

import ast
import re

from migrate.editing import comment_sentences
from migrate.editing.draft import Comment, Draft
from migrate.model.legacy import Kind
from migrate.model.pipeline import Cluster
from migrate.rewrite.context import Context
from migrate.semantic import tree
from migrate.semantic.arguments import every_argument

MACHINERY = re.compile(
    r"(?i)(?<![a-z])((en|de)?que(ue|ing)|(?-i:\w*Queue|\w*Reader)|readers?\b|(multi-?)?thread|runn?e?rs?\b"
    r"|coord(inator)?s?\b(?! of)|input.producer|read_up_to)"
    r"|队列|线程|佇列|執行緒|协调器|キュー|スレッド|큐|[스쓰]레드|очеред"
)
# What the statements around a removed start of runners may still say.
OF_RUNNERS = re.compile(r"(?i)runner|queue|\bthreads\b")
# A sentence that says no more than that a queue is made, filled, shared or started.
HANDLES_A_QUEUE = re.compile(
    r"(?i)^\W*(\w+,? ){0,6}?(creat|mak|start|fill|populat|shar|launch|build|defin|init|generat|put|add)"
    r"\w* (\w+ ){0,6}?(queues?|queue ?runners?)\b\W*(\w+\W*){0,5}$"
)
_NAMES_IT = re.compile(r"(?i)queue|reader|thread|runner|coord|capacity|producer")
# What a comment on a reader or a runner is about, where it says nothing but what that statement does.
_DOES_ITS_JOB = re.compile(r"(?i)^\W*(start|launch|stop|wait|finish|ask|when done|启动|开启|停止|关闭)\W*$")
_FULL_LINE = 55
_ONLY_FOR_QUEUES = ("num_threads", "min_after_dequeue", "capacity")


def update(context: Context) -> None:
    """Remove the comments on the machinery from the statements of the cluster's pipelines."""
    for node in (node for stream in context.cluster.streams for node in stream.code):
        if isinstance(node, ast.stmt):
            drop_about(context.draft(node), node, HANDLES_A_QUEUE)
    for statement, is_gone in _statements(context.cluster).items():
        draft = context.draft(statement)
        revise(draft, statement, is_gone)
        for call in (
            call for call in context.cluster.calls.values() if tree.statement_of(call.node) is statement
        ):
            unused = [
                call.get(name)
                for name in _ONLY_FOR_QUEUES[: 2 if "min_after_dequeue" in call.arguments else 3]
            ]
            for comment in between_arguments(context, call.node):
                if _is_about(draft, comment, call.node, [setting for setting in unused if setting]):
                    draft.reword(comment, "", statement)


def _statements(cluster: Cluster) -> dict[ast.stmt, bool]:
    """Return the statements of the pipelines, and for each whether nothing takes its place."""
    streams = cluster.streams
    nodes: list[ast.AST] = [*cluster.calls, *cluster.queue_reads, *(entry.node for entry in cluster.fetched)]
    nodes += [e.statement for stream in streams for e in stream.named_entries if e.statement]
    nodes += [e.statement for stream in streams for branch in stream.branches for e in branch.exits]
    nodes += [call for helper in cluster.record_helpers.values() for call in helper.reader_arguments]
    nodes += [
        call
        for function in cluster.returns_dataset
        for call in tree.walk_scope(function)
        if isinstance(call, ast.Return)
    ]
    found = dict.fromkeys(map(tree.statement_of, nodes), False)
    gone: list[ast.AST] = [call.node for call in cluster.calls.values() if call.kind is Kind.READER]
    gone += [*cluster.runners, *(helper.inner for helper in cluster.record_helpers.values())]
    return found | {tree.statement_of(node): True for node in gone if isinstance(tree.parent(node), ast.stmt)}


def revise(draft: Draft, statement: ast.stmt, is_gone: bool) -> None:
    """Remove the statement's sentences on machinery that is gone."""
    above, on = draft.comments_above(statement, blanks=True), draft.comments_on(statement)
    adjacent = (
        draft.comments_above(statement) if _NAMES_IT.search(draft.source.lines[statement.lineno - 1]) else []
    )
    for lines in [
        *comment_sentences.remarks(draft, above),
        *(remark for c in on for remark in comment_sentences.remarks(draft, [c])),
    ]:
        own_lines = [draft.source.lines[draft.source.line_of(line.start)] for line in lines]
        if all(
            comment in adjacent or _NAMES_IT.search(line)
            for comment, line in zip(lines, own_lines, strict=True)
        ):
            comment_sentences.drop(draft, lines, statement, lambda sentence: _goes(sentence, is_gone))


def drop_about(draft: Draft, statement: ast.stmt, subject: re.Pattern[str]) -> None:
    """Remove the sentences on a subject that is gone, from the comments of a statement that stays."""
    above, on = draft.comments_above(statement, blanks=True), draft.comments_on(statement)
    for comments in (above, *([comment] for comment in on)):
        for lines in comment_sentences.remarks(draft, comments):
            if _is_one_paragraph(lines):
                comment_sentences.drop(draft, lines, statement, subject.search)


def _is_one_paragraph(lines: list[Comment]) -> bool:
    """Whether the lines surely run on, so that no remark on something else would go with a sentence."""
    is_wrapped = all(len(line.text) > _FULL_LINE for line in lines[:-1])
    return is_wrapped or all(MACHINERY.search(line.text) for line in lines)


def _goes(sentence: str, is_gone: bool) -> bool:
    return bool(MACHINERY.search(sentence) or (is_gone and _DOES_ITS_JOB.match(sentence)))


def between_arguments(context: Context, call: ast.Call) -> list[Comment]:
    """Return the comments in a call that lie outside its arguments, and one at its end on a setting."""
    draft, statement = context.draft(call), tree.statement_of(call)
    source = draft.source
    spans = [(source.start(argument), source.end(argument)) for argument in every_argument(call)]
    last = max(every_argument(call), key=tree.end, default=call)
    ends_in_setting = isinstance(tree.parent(last), ast.keyword) and tree.statement_of(last) is statement
    end = (
        len(source.text)
        if ends_in_setting and _NAMES_IT.search(source.lines[last.lineno - 1])
        else source.end(call)
    )
    return [
        comment
        for comment in draft.comments_on(statement)
        if source.start(call) < comment.start < end and not any(a < comment.start < b for a, b in spans)
    ]


def _is_about(draft: Draft, comment: Comment, call: ast.Call, unused: list[ast.expr]) -> bool:
    """Whether the comment stands only beside arguments that are gone, or is such an argument put aside."""
    line = draft.source.line_of(comment.start) + 1
    beside = [argument for argument in every_argument(call) if argument.end_lineno == line]
    if not _NAMES_IT.search(draft.source.lines[line - 1]):
        return False
    return (
        all(argument in unused for argument in beside) if beside else comment_sentences.is_code(comment.text)
    )
