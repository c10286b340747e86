"""`schema-mismatch` and `newline-in-field` in text files."""

from __future__ import absolute_import

import csv
import itertools
import re

from .faults import Fault, made_at
from .messages import cause, count, quoted, text

MYPY = False
if MYPY:
    from typing import Any

    from .bad_record import BadRecord
    from .files import Record

# A quote that is still open after this many lines is a stray one.
LONGEST_FIELD = 200
HELP = "mend the line, or make the columns and types that are asked for agree with the file"


def bad_row(op, error, culprit):
    # type: (Any, BaseException, BadRecord | None) -> Fault
    """Return the fault for a text row that cannot be decoded: a header, a blank line, a wrong delimiter ...

    `op` is a `decode_csv`, a `string_to_number` or a `CsvDataset`.
    """
    complaint = re.sub(r" in record \d+", "", cause(error))
    fault = Fault("schema-mismatch", made_at(op), "a row does not fit its columns: " + complaint, HELP)
    if not culprit:
        return fault
    record, source = culprit.record, culprit.record.source
    fault.message = "%s does not fit its columns (%s)" % (culprit, complaint)
    if not source or source.form != "text":
        return fault
    fault.message += ": it reads " + quoted(record.content)
    attrs = op.node_def.attr
    delimiter = text(attrs["field_delim"].s) or ","
    span = _last_line_of_row(record, delimiter, len(op.outputs)) if attrs["use_quote_delim"].b else None
    if span:
        message = (
            "a quoted field in %s holds a newline and goes on to line %d, but each line is read as a row: %s"
        )
        advice = (
            "read the file with `tf.data.experimental.CsvDataset`, or remove the newlines from its fields"
        )
        fault = Fault(
            "newline-in-field", fault.frames, message % (record, span, quoted(record.content)), advice
        )
    elif not record.content.strip():
        fault.message = "%s is blank, and is decoded as a row (%s)" % (record, complaint)
        fault.help = "remove the blank lines from the file"
    elif "fields but have" in complaint:
        others = [
            separator
            for separator in ",;\t| "
            if len(text(record.content).split(separator)) == len(op.outputs)
        ]
        if others and delimiter not in others:
            fault.message += ". Its fields are separated by %r, and `field_delim` is %r" % (
                others[0],
                delimiter,
            )
            fault.help = "pass `field_delim=%r`" % others[0]
        else:
            fault.help = "give `record_defaults` one entry for each column of the file, or mend the line"
    elif record.number == source.skipped + 1 and _is_header(record):
        option = "`.skip(%d)` on each file's dataset" if source.is_dataset else "`skip_header_lines=%d`"
        fault.message = "%s is a header, %s, and is decoded as a row (%s): it needs %s" % (
            record, quoted(record.content), complaint, option % record.number,
        )  # fmt: skip
        fault.help = "skip %s with %s" % (count(record.number, "header line"), option % record.number)
    return fault.note("the file is read here", made_at(source.op))


def _is_header(record):
    # type: (Record) -> bool
    """Whether a row looks like a header: none of its fields starts with a number."""
    fields = re.split(r"[,;|\s]", text(record.content))
    return not any(re.match(r'"?[-+]?\.?\d', field) for field in fields)


def _last_line_of_row(record, delimiter, columns):
    # type: (Record, str, int) -> int | None
    """Return the line on which a well-formed row of several lines ends, or None for any other row."""
    if not record.source or record.content.count(b'"') % 2 == 0:
        return None
    later = (other for other in record.source.records(record.path) if other.number >= record.number)
    lines = [text(other.content) + "\n" for other in itertools.islice(later, LONGEST_FIELD)]
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    try:
        fields = next(reader)
    except csv.Error:
        return None
    return record.number + reader.line_num - 1 if reader.line_num > 1 and len(fields) >= columns else None
