"""Turns fixes into code actions, in the form that each editor understands."""

import hashlib
from dataclasses import dataclass

from lsprotocol import types

from migrate.server.capabilities import Capabilities
from migrate.server.edits import workspace_edit
from migrate.server.quick_fixes import FIX_ALL, Fix, fixes_at
from migrate.server.view import FileView

APPLY = "tfdata-migrate.apply"
# Edits nothing, and shows why.
DECLINE = "tfdata-migrate.decline"


@dataclass(frozen=True)
class DeferredFix:
    """Identifies a fix until the user chooses it. The edit is made only then, from the files as they are."""

    uri: str
    range: types.Range
    digest: str
    # What the user has yet to agree to.
    warnings: list[str]


def actions(
    view: FileView, params: types.CodeActionParams, capabilities: Capabilities
) -> list[types.Command | types.CodeAction]:
    """Return the code actions for a range: with their edits, with data to resolve later, or as commands."""
    found: list[types.Command | types.CodeAction] = []
    uri = params.text_document.uri
    for fix in fixes_at(view, uri, params.range):
        if not _is_wanted(fix, params.context):
            continue
        if fix.obstacle:
            found.append(_blocked_action(fix, capabilities))
            continue
        asked = list(fix.confirmation) if capabilities.asks_in_dialog else []
        deferred = DeferredFix(uri, params.range, _digest(view, fix), asked)
        command = types.Command(_title(fix, capabilities), APPLY, arguments=[deferred])
        if capabilities.commands_only:
            found.append(command)
            continue
        action = types.CodeAction(command.title, fix.kind, fix.diagnostics or None, fix.is_preferred)
        if asked:
            action.command = command
        elif capabilities.resolves_edits:
            action.data = deferred
        else:
            action.edit = workspace_edit(fix.edits, fix.confirmation, capabilities)
        found.append(action)
    return found


def _blocked_action(fix: Fix, capabilities: Capabilities) -> types.Command | types.CodeAction:
    """Return an action that edits nothing and shows why, so that the user still finds it in the menu."""
    command = types.Command(
        f"{fix.title}: not possible here. {fix.obstacle}", DECLINE, arguments=[fix.obstacle]
    )
    if capabilities.commands_only:
        return command
    return types.CodeAction(command.title, fix.kind, fix.diagnostics or None, command=command)


def resolve_fix(view: FileView, deferred: DeferredFix) -> Fix | None:
    """Return the fix that was deferred, or None if its file has changed or it would now read differently."""
    found = fixes_at(view, deferred.uri, deferred.range)
    return next((fix for fix in found if _digest(view, fix) == deferred.digest), None)


def _digest(view: FileView, fix: Fix) -> str:
    """Return a hash of the file's text and of all that the user sees of a fix."""
    shown = fix.title, fix.confirmation, [diagnostic.range for diagnostic in fix.diagnostics]
    return hashlib.sha256(view.buffer.raw + ascii(shown).encode()).hexdigest()


def _is_wanted(fix: Fix, context: types.CodeActionContext) -> bool:
    """Whether a fix is of a kind that the editor asked for, and may be applied unattended if on saving."""
    is_unattended = fix.kind == FIX_ALL and context.trigger_kind == types.CodeActionTriggerKind.Automatic
    if is_unattended and (fix.warnings or fix.obstacle):
        return False  # Saving a file must not change how it behaves, or raise a message.
    return not context.only or any(f"{fix.kind}.".startswith(kind + ".") or not kind for kind in context.only)


def _title(fix: Fix, capabilities: Capabilities) -> str:
    """Return a fix's title with its warnings, or their number if a dialog shows them.

    Few editors can be relied on to show an edit's annotation.
    """
    if not fix.warnings:
        return fix.title
    if capabilities.asks_in_dialog:
        noun = "changes" if len(fix.warnings) > 1 else "change"
        return f"{fix.title} (review {len(fix.warnings)} {noun})"
    return f"{fix.title}. Note: {' '.join(fix.warnings)}"
