"""The packaged extension in a build of VS Code, without auto-save: apply, Save All, compare with `fix`."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from lsp_editor import COMMAND
from lsp_programs import HELPER, INPUTS, SAMPLES, TRAIN, fixed
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.long
PATIENCE = 45_000
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": TRAIN.splitlines(True)}]}, indent=1)


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Build and install the extension, and start code-server on a free port of this machine."""
    server, npm, home = program("code-server"), program("npm"), tmp_path_factory.mktemp("vscode")
    source = shutil.copytree(SAMPLES.parent / "editors", home / "editors") / "vscode"
    shutil.copy(SAMPLES.parent / "LICENSE", home)
    for words in (["ci"], ["run", "package"]):
        subprocess.run([npm, *words], cwd=source, check=True, capture_output=True)
    settings = {
        "tfdata-migrate.path": COMMAND,
        "telemetry.telemetryLevel": "off",
        "chat.disableAIFeatures": True,
    }
    for scope in ("Machine", "User"):
        (home / "data" / scope).mkdir(parents=True)
        (home / "data" / scope / "settings.json").write_text(json.dumps(settings))
    command = [server, "--config", home / "config.yaml", "--user-data-dir", home / "data"]
    command += ["--extensions-dir", home / "extensions"]
    # It needs the Node.js that it came with, and is to ask no marketplace.
    env = os.environ | {"PATH": f"{Path(server).parent}:{os.environ['PATH']}", "EXTENSIONS_GALLERY": "{}"}
    subprocess.run([*command, "--install-extension", source / "tfdata-migrate.vsix"], env=env, check=True)
    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-workspace-trust"]
    command += ["--disable-telemetry", "--disable-update-check"]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as running:
        lines = (re.search(r"listening on (http://\S+)", line) for line in running.stdout)
        yield next(filter(None, lines))[1]
        os.killpg(running.pid, signal.SIGKILL)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def open_quick_fixes(page):
    """Ask for the menu until it has our action. The editor drops a request while it is still starting."""
    for _ in range(PATIENCE // 3000):
        page.keyboard.press("Control+.")
        with suppress(BrowserTimeout):
            return page.locator(".action-widget", has_text="Migrate").wait_for(timeout=3000)
        page.keyboard.press("Escape")
    pytest.fail("no quick-fix was offered")


def run_command(page, title):
    page.keyboard.press("F1")
    page.locator(".quick-input-box input").fill(f">{title}")
    page.locator(".quick-input-list .monaco-list-row", has_text=title).first.click()


@pytest.mark.parametrize(
    ("caller", "settings", "refusal"),
    [
        ({"train.py": f"# café\n{TRAIN}".replace("\n", "\r\n")}, {}, ""),
        ({"train.ipynb": NOTEBOOK}, {}, "a notebook that is not open"),
        ({"train.py": TRAIN}, {"files.readonlyInclude": {"**/train.py": True}}, "train.py is read-only"),
        ({"train.py": f"# café\n{TRAIN}"}, {"files.encoding": "iso88591"}, "would be opened as iso88591"),
        ({"train.py": TRAIN.replace("\n", "\r\n", 2)}, {}, "mixed line endings"),
    ],
    ids=["CRLF and UTF-8", "closed notebook", "read-only", "Latin-1", "mixed line endings"],
)
def test_the_disk_is_as_fix_writes_it_or_unchanged(address, tmp_path, caller, settings, refusal):
    folder = tmp_path / "project"
    (folder / ".vscode").mkdir(parents=True)
    settings = {"files.autoSave": "off", "files.refactoring.autoSave": False, **settings}
    (folder / ".vscode" / "settings.json").write_text(json.dumps(settings))
    for name, text in {"pyproject.toml": "", "helper.py": HELPER, "inputs.py": INPUTS, **caller}.items():
        (folder / name).write_bytes(text.encode())
    expected = contents(folder if refusal else fixed(folder))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-gpu"]
        ).new_page()
        page.set_default_timeout(PATIENCE)
        page.goto(f"{address}?folder={folder}")
        page.get_by_role("treeitem", name="inputs.py").dblclick()
        page.locator(".squiggly-warning").first.wait_for()
        page.locator(".view-line", has_text="train.batch").click()
        open_quick_fixes(page)
        page.keyboard.press("Enter")
        if not re.search("notebook|mixed", refusal):  # Those are refused before the dialog.
            page.get_by_role("button", name="Migrate", exact=True).click()
        if refusal:
            expect(page.locator(".notifications-toasts")).to_contain_text(refusal, timeout=PATIENCE)
        else:
            page.locator(".view-line", has_text="TextLineDataset").first.wait_for()
            # The editor opens the other changed files a moment later, and Save All knows only open ones.
            expect(page.locator(".tab.dirty")).to_have_count(3, timeout=PATIENCE)
        run_command(page, "File: Save All")
        expect(page.locator(".tab.dirty")).to_have_count(0, timeout=PATIENCE)
        time.sleep(1)
    assert contents(folder) == expected
