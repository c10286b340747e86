"""Runs the analysis beside the protocol, and lets no result out that the editor has overtaken."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from migrate.model.findings import UserError
from migrate.server.buffers import Buffer
from migrate.server.diagnostics import Diagnostics, check
from migrate.server.editor import Editor
from migrate.server.projects import Projects
from migrate.server.view import FileView

T = TypeVar("T")

# How many seconds without a change end a burst.
_PAUSE = 0.05
# A full collection walks all the project's trees, so it waits for this many seconds without a check.
_IDLE = 5
# It is not put off for longer than this many checks.
_MOST_UNCOLLECTED = 200


class AnalysisSession:
    """Keeps the diagnostics up to date and answers requests, with the analysis on one worker thread.

    Only the worker touches the projects, and it sees only copies of what the editor has open.
    """

    def __init__(self, server: LanguageServer) -> None:
        self.editor = Editor(server)
        self._server = server
        self._projects = Projects()
        self._worker = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None
        self._is_due = self._rescan_first = self._rescan_later = False
        self._collection: asyncio.TimerHandle | None = None
        self._uncollected = 0
        # What the editor was last told about each open file or cell.
        self._published: dict[str, types.PublishDiagnosticsParams] = {}

    def refresh(self, rescan_first: bool = False, rescan_later: bool = False) -> None:
        """Start to bring the diagnostics up to date.

        A rescan looks for changes on disk, before or after that.
        """
        self._is_due = True
        self._rescan_first |= rescan_first
        self._rescan_later |= rescan_later
        shown = {part.uri for buffer in self.editor.buffers.values() for part in buffer.documents}
        for uri in self._published.keys() - shown:
            self._publish(uri, None, [])
            del self._published[uri]
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._refresh())

    def saved(self, uri: str) -> None:
        """Check a saved file again, and publish the result even if it is the same."""
        self.editor.renew(uri)
        if last := self._published.get(uri):
            last.version = None
        self.refresh(rescan_first=True)

    async def ask(self, uri: str, question: Callable[[FileView], T], rescan: bool = False) -> T | None:
        """Run `question` on a file's view in the worker, and return its answer.

        Return None if the file cannot be checked, or changes before the answer is ready. With `rescan`, ask
        again if files on disk have changed.
        """
        if not (buffer := self.editor.buffer_of(uri)):
            return None

        def answer() -> T | None:
            try:
                view = self._projects.view(buffer)
            except UserError:
                return None  # The file's diagnostic says why.
            return question(view) if view else None

        def checked_answer() -> T | None:
            # Not every editor watches the disk, and an edit must fit the closed files too.
            found = answer()
            return answer() if found and rescan and self._projects.rescan() else found

        while (now := self.editor.buffer_of(uri)) and now.documents == buffer.documents:
            asked = dict(self.editor.buffers)
            try:
                result = await self._run(checked_answer)
            finally:
                self.refresh()
            if asked == self.editor.buffers:
                return result
        return None

    async def _refresh(self) -> None:
        """Check and publish the outdated files one at a time, until none is left."""
        while self._is_due:
            self._is_due = False
            if self._rescan_first:
                self._rescan_first = False
                await self._run(self._projects.rescan)
            if checked := await self._run(self._check_next):
                self._is_due = True
                await self._deliver(*checked)
            elif self._rescan_later:
                self._is_due, self._rescan_first, self._rescan_later = True, True, False
        self._schedule_collection()

    def _schedule_collection(self) -> None:
        """Collect young garbage now, and all garbage once idle, so that the editor never waits for it."""
        self._uncollected += 1
        if self._collection:
            self._collection.cancel()
        self._worker.submit(gc.collect, 0)
        wait = 0 if self._uncollected > _MOST_UNCOLLECTED else _IDLE
        self._collection = asyncio.get_running_loop().call_later(wait, self._collect)

    def _collect(self) -> None:
        """Run a full garbage collection in the worker."""
        self._uncollected = 0
        self._worker.submit(gc.collect)

    def _check_next(self) -> tuple[Buffer, Diagnostics] | None:
        """Return the next outdated buffer with its diagnostics, or None if all are current."""
        buffer = self._projects.next_outdated()
        return (buffer, check(self._projects, buffer)) if buffer else None

    async def _deliver(self, buffer: Buffer, found: Diagnostics) -> None:
        """Publish a buffer's diagnostics if it is still current. If not, wait until typing pauses."""
        seen: Buffer | None = buffer
        if self.editor.buffers.get(buffer.uri) is seen:
            for document in buffer.documents:
                self._publish(
                    document.uri, document.version, [diagnostic for at, diagnostic in found if at is document]
                )
        while seen is not (seen := self.editor.buffers.get(buffer.uri)):
            await asyncio.sleep(_PAUSE)

    def _publish(self, uri: str, version: int | None, diagnostics: list[types.Diagnostic]) -> None:
        """Send a document's diagnostics to the editor, unless it already has the same ones."""
        params = types.PublishDiagnosticsParams(uri=uri, version=version, diagnostics=diagnostics)
        if self._published.get(uri) != params:
            self._published[uri] = params
            self._server.text_document_publish_diagnostics(params)

    async def _run(self, job: Callable[[], T]) -> T:
        """Run a job in the worker, with a copy of the open buffers, and return its result."""
        workspace = self._server.workspace
        buffers = dict(self.editor.buffers)
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]

        def work() -> T:
            self._projects.update(buffers, [Path(path).resolve() for path in map(to_fs_path, uris) if path])
            return job()

        return await asyncio.get_running_loop().run_in_executor(self._worker, work)
