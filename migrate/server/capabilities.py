"""The optional parts of the protocol that an editor says it has."""

from dataclasses import dataclass

from lsprotocol import types


@dataclass(frozen=True)
class Capabilities:
    """What an editor supports, of the things that change the server's answers."""

    # It refuses an edit that was made for another version of the text.
    versioned_edits: bool
    annotated_edits: bool
    # Our VS Code extension. VS Code's own preview hides annotations, and invites applying half a change set.
    asks_in_dialog: bool
    # Our VS Code extension too. It answers how it would open and save a file.
    tells_file_settings: bool
    # It asks for an action's edit at the moment when the action is chosen.
    resolves_edits: bool
    # It knows actions only as commands, in answer to which the server sends the edit.
    commands_only: bool
    markdown: bool
    watches_files: bool

    @classmethod
    def of(cls, client: types.ClientCapabilities) -> "Capabilities":
        """Read the capabilities from what the editor declared when it connected."""
        workspace = client.workspace or types.WorkspaceClientCapabilities()
        text = client.text_document or types.TextDocumentClientCapabilities()
        edit = workspace.workspace_edit or types.WorkspaceEditClientCapabilities()
        action = text.code_action or types.CodeActionClientCapabilities()
        resolved = action.resolve_support.properties if action.resolve_support else ()
        watching = workspace.did_change_watched_files
        experimental = client.experimental if isinstance(client.experimental, dict) else {}
        return cls(
            versioned_edits=bool(edit.document_changes),
            annotated_edits=edit.change_annotation_support is not None,
            asks_in_dialog=bool(experimental.get("asksInDialog")),
            tells_file_settings=bool(experimental.get("tellsFileSettings")),
            resolves_edits=bool(action.data_support) and "edit" in resolved,
            commands_only=bool(workspace.apply_edit) and action.code_action_literal_support is None,
            markdown=bool(text.hover and types.MarkupKind.Markdown in (text.hover.content_format or ())),
            watches_files=bool(watching and watching.dynamic_registration),
        )
