"""Offers as code actions, in the form that each editor understands."""

import hashlib
from dataclasses import dataclass

from lsprotocol import types

from migrate.server.capabilities import Abilities
from migrate.server.edits import workspace_edit
from migrate.server.quick_fixes import FIX_ALL, Offer, offers
from migrate.server.view import View

APPLY = "tfdata-migrate.apply"
# Edits nothing, and shows why.
DECLINE = "tfdata-migrate.decline"


@dataclass(frozen=True)
class Ticket:
    """Stands for an offer until it is chosen. The edit is made only then, from the files as they are."""

    uri: str
    range: types.Range
    digest: str
    # What the user has yet to agree to.
    warnings: list[str]


def actions(
    view: View, params: types.CodeActionParams, abilities: Abilities
) -> list[types.Command | types.CodeAction]:
    found: list[types.Command | types.CodeAction] = []
    uri = params.text_document.uri
    for offer in offers(view, uri, params.range):
        if not _is_wanted(offer, params.context):
            continue
        if offer.obstacle:
            found.append(_obstructed(offer, abilities))
            continue
        asked = list(offer.briefing) if abilities.asks_in_dialog else []
        ticket = Ticket(uri, params.range, _digest(view, offer), asked)
        command = types.Command(_title(offer, abilities), APPLY, arguments=[ticket])
        if abilities.commands_only:
            found.append(command)
            continue
        action = types.CodeAction(command.title, offer.kind, offer.diagnostics or None, offer.is_preferred)
        if asked:
            action.command = command
        elif abilities.resolves_edits:
            action.data = ticket
        else:
            action.edit = workspace_edit(offer.edits, offer.briefing, abilities)
        found.append(action)
    return found


def _obstructed(offer: Offer, abilities: Abilities) -> types.Command | types.CodeAction:
    """It stays in the menu, where the user looks for the action."""
    command = types.Command(
        f"{offer.title}: not possible here. {offer.obstacle}", DECLINE, arguments=[offer.obstacle]
    )
    if abilities.commands_only:
        return command
    return types.CodeAction(command.title, offer.kind, offer.diagnostics or None, command=command)


def redeem(view: View, ticket: Ticket) -> Offer | None:
    """None if the file has changed since the offer, or the offer would now read differently."""
    found = offers(view, ticket.uri, ticket.range)
    return next((each for each in found if _digest(view, each) == ticket.digest), None)


def _digest(view: View, offer: Offer) -> str:
    shown = offer.title, offer.briefing, [each.range for each in offer.diagnostics]
    return hashlib.sha256(view.buffer.raw + ascii(shown).encode()).hexdigest()


def _is_wanted(offer: Offer, context: types.CodeActionContext) -> bool:
    is_unattended = offer.kind == FIX_ALL and context.trigger_kind == types.CodeActionTriggerKind.Automatic
    if is_unattended and (offer.warnings or offer.obstacle):
        return False  # Saving a file must not change how it behaves, or raise a message.
    return not context.only or any(
        f"{offer.kind}.".startswith(each + ".") or not each for each in context.only
    )


def _title(offer: Offer, abilities: Abilities) -> str:
    """Few editors can be relied on to show an edit's annotation, so the title has the warnings too."""
    if not offer.warnings:
        return offer.title
    if abilities.asks_in_dialog:
        return f"{offer.title} (review {len(offer.warnings)} change{'s' * (len(offer.warnings) > 1)})"
    return f"{offer.title}. Note: {' '.join(offer.warnings)}"
