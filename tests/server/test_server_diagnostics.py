"""Diagnostics, through the protocol."""

import json

import pytest
from lsp_programs import HELPER, INPUTS, SCRIPT, SPREAD, fixed
from lsprotocol import types


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


def test_open_change_save_and_close(editor, project):
    uri = editor.open(project({"train.py": ""}) / "train.py", SCRIPT)
    (found,) = editor.diagnostics(uri)
    assert (found.code, found.source) == ("queue-pipeline", "tfdata-migrate")
    assert found.message == "queue pipeline: string_input_producer -> TextLineReader -> batch"

    editor.change(uri, "\n" + SCRIPT)
    assert editor.diagnostics(uri)[0].range.start.line == found.range.start.line + 1

    editor.published.clear()
    editor.save(uri)
    assert codes(editor.diagnostics(uri)) == ["queue-pipeline"]

    editor.close(uri)
    assert editor.diagnostics(uri) == []


@pytest.mark.parametrize("editor", ["full", "commands"], indirect=True, ids=["utf-16", "utf-8"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_positions(editor, project, newline):
    def awkward(text):
        text = text.replace("    ", "\t").replace("\n\t", '\n\t"😀é"; ').replace("4)", '4, name="😀")')
        return f"# \f \x1c \u2028\n\f\n{text}".replace("\n", newline)

    folder = project({"helper.py": awkward(HELPER), "inputs.py": awkward(INPUTS)})
    uri = editor.open(folder / "inputs.py")
    (found,) = editor.diagnostics(uri)
    assert editor.text_at(uri, found.range) == 'tf.train.batch([read(queue)], 4, name="😀")'
    related = [link.location for link in found.related_information]
    assert [(location.uri, editor.text_at(location.uri, location.range)) for location in related] == [
        (uri, 'tf.train.string_input_producer(["a.txt"])'),
        ((folder / "helper.py").as_uri(), "tf.TextLineReader()"),
    ]


def test_a_byte_order_mark_in_the_buffer(editor, project):
    text = "\ufeffimport tensorflow as tf; rows = tf.train.batch([tf.zeros([2])], 4)\n"
    uri = editor.open(project({}) / "train.py", text)
    assert editor.text_at(uri, editor.diagnostics(uri)[0].range) == "tf.train.batch([tf.zeros([2])], 4)"
    editor.choose(editor.actions(uri, only=["quickfix"])[-1])
    assert editor.texts[uri] == text.replace("4)", "4)  # tfdata-migrate: ignore[queue-pipeline]")


def test_an_edit_refreshes_the_files_that_depend_on_it(editor, project):
    folder = project(SPREAD)
    helper = editor.open(folder / "helper.py")
    assert "-> batch" in editor.diagnostics(helper)[0].message

    inputs = editor.open(folder / "inputs.py")
    editor.change(inputs, "def inputs():\n    return 1\n")  # Even the import is gone.
    editor.diagnostics(helper, until=lambda found: "-> batch" not in found[0].message)

    editor.close(inputs)  # Without saving.
    (found,) = editor.diagnostics(helper, until=lambda found: "-> batch" in found[0].message)
    assert inputs in [link.location.uri for link in found.related_information]


def test_changes_on_disk(editor, project):
    def announce(name, text):
        (folder / name).write_text(text)
        event = types.FileEvent((folder / name).as_uri(), types.FileChangeType.Changed)
        editor.notify(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, types.DidChangeWatchedFilesParams([event]))

    folder = project({"helper.py": HELPER})
    uri = editor.open(folder / "helper.py")
    assert "batch" not in editor.diagnostics(uri)[0].message
    assert [registration.method for registration in editor.registered] == [
        types.WORKSPACE_DID_CHANGE_WATCHED_FILES
    ]

    announce("inputs.py", INPUTS)
    editor.diagnostics(uri, until=lambda found: "-> batch" in found[0].message)
    announce("pyproject.toml", "[tool.tfdata-migrate\n")
    (note,) = editor.diagnostics(uri, until=lambda found: not found[0].code)
    assert "Not checked" in note.message and "pyproject.toml" in note.message
    assert editor.actions(uri) == []
    announce("pyproject.toml", '[tool.tfdata-migrate]\nexclude = ["helper.py"]')
    assert editor.diagnostics(uri, until=lambda found: not found) == []


def test_a_file_being_typed(editor, project):
    uri = editor.open(project({}) / "new.py", "")
    everywhere = types.Range(types.Position(0, 0), types.Position(99, 0))
    for end in [*range(0, len(SCRIPT), 7), len(SCRIPT) - 2]:
        editor.change(uri, SCRIPT[:end])
        found = editor.diagnostics(uri)
        assert not [diagnostic for diagnostic in found if "failed" in diagnostic.message]
        assert editor.hover(uri, everywhere.end) is None
    assert "is neither Python 3 nor Python 2" in found[0].message and found[0].range.start.line == 4
    assert editor.actions(uri, everywhere) == []

    editor.change(uri, SCRIPT + "# Half an emoji: \ud83d\n")
    assert "cannot be decoded" in editor.diagnostics(uri)[0].message
    editor.change(uri, SCRIPT)
    assert codes(editor.diagnostics(uri)) == ["queue-pipeline"]


def test_a_burst_is_coalesced(editor, project):
    text = SCRIPT + "x = [1, 2]\n" * 200
    uri = editor.open(project({}) / "train.py", text)
    for count in range(1, 41):
        editor.change(uri, "\n" * count + text)
    assert editor.diagnostics(uri)[0].range.start.line == 44
    assert len(editor.published[uri]) < 10


def test_an_untitled_buffer_is_asked_to_be_saved(editor):
    uri = editor.open("untitled:Untitled-1", SCRIPT)
    assert "save it as a .py or .ipynb file" in editor.diagnostics(uri)[0].message
    assert editor.actions(uri) == []
    editor.change(uri, "print(1)")
    assert editor.diagnostics(uri) == []


def test_a_file_outside_any_project_is_checked_with_its_folder(editor, tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    assert "TextLineReader" in editor.diagnostics(editor.open(tmp_path / "inputs.py", INPUTS))[0].message
    unwritten = editor.open(tmp_path / "new" / "train.py", SCRIPT)
    assert codes(editor.diagnostics(unwritten)) == ["queue-pipeline"]


def test_a_notebook(editor, project):
    imports, graph_mode, producer, *rest = SCRIPT.splitlines()
    sources = [
        "Uses tf.train.batch(",
        f"%matplotlib inline\n{imports}\n{graph_mode}",
        f"# \f\n'😀'; {producer}",
        "\n".join(rest),
    ]
    kinds = ["markdown", "code", "code", "code"]
    cells = [{"cell_type": kind, "source": text} for kind, text in zip(kinds, sources, strict=True)]
    folder = project({"train.ipynb": json.dumps({"cells": cells}).replace("a.txt", "😀.txt")})
    uri, uris = (folder / "train.ipynb").as_uri(), [f"cell:{number}" for number in range(4)]
    items = [
        editor.item(*fields) for fields in zip(uris, sources, ["markdown", *["python"] * 3], strict=True)
    ]
    members = [
        types.NotebookCell(types.NotebookCellKind(1 + (n > 0)), cell_uri) for n, cell_uri in enumerate(uris)
    ]
    notebook = types.NotebookDocument(uri, "jupyter-notebook", 1, members[:3])
    editor.notify(types.NOTEBOOK_DOCUMENT_DID_OPEN, types.DidOpenNotebookDocumentParams(notebook, items[:3]))
    assert codes(editor.diagnostics(uris[2])) == ["queue-pipeline"]

    def change(**parts):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**parts))
        params = types.DidChangeNotebookDocumentParams(
            types.VersionedNotebookDocumentIdentifier(2, uri), event
        )
        editor.notify(types.NOTEBOOK_DOCUMENT_DID_CHANGE, params)

    def retype(start, end, text):
        """Sends a range, as VS Code does."""
        span = types.Range(types.Position(1, start), types.Position(1, end))
        editor.versions[uris[2]] += 1
        name = types.VersionedTextDocumentIdentifier(editor.versions[uris[2]], uris[2])
        partial = types.TextDocumentContentChangePartial(span, text)
        change(text_content=[types.NotebookDocumentCellContentChanges(name, [partial])])

    added = types.NotebookCellArrayChange(3, 0, members[3:])
    change(structure=types.NotebookDocumentCellChangeStructure(added, did_open=items[3:]))
    retype(47, 48, '"')
    (note,) = editor.diagnostics(uris[2])
    assert (note.code, note.range.start.line) == (None, 1)
    retype(47, 48, "😀")
    editor.texts[uris[2]] = sources[2].replace("a.txt", "😀.txt")

    assert editor.diagnostics(uris[2]) == []
    (found,) = editor.diagnostics(uris[3], until=bool)
    assert editor.text_at(uris[3], found.range) == "tf.train.batch([line], 4)"
    first = found.related_information[0].location
    assert editor.text_at(first.uri, first.range) == 'tf.train.string_input_producer(["😀.txt"])'
    assert "train.ipynb:cell 4" in editor.hover(uris[3], found.range.start).value

    editor.choose(editor.actions(uris[3])[0])
    expected = [cell["source"] for cell in json.loads((fixed(folder) / "train.ipynb").read_text())["cells"]]
    assert [editor.texts.pop(cell_uri) for cell_uri in uris] == expected != sources

    names = [types.TextDocumentIdentifier(cell_uri) for cell_uri in uris]
    closing = types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(uri), names)
    editor.notify(types.NOTEBOOK_DOCUMENT_DID_CLOSE, closing)
    del editor.versions[uris[3]]
    assert editor.diagnostics(uris[3]) == []
