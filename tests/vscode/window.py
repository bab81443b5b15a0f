"""A real VS Code, served by code-server to a real Chromium, and used as a person would."""

import json
import os
import re
import secrets
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

QUIET = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "terminal.integrated.gpuAcceleration": "off",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
expect.set_options(timeout=60_000)


def install(world):
    """Puts code-server on the world's PATH, and has codexd install the extension into it."""
    home = Path(os.environ["CODEXD_TEST_VSCODE"])
    # Its own launcher runs whichever Node is on PATH.
    script = f'exec "{home}/bin/node" "{home}/share/code-server/out/node/entry.js" "$@"'
    (world.bin / "code-server").write_text(f"#!/bin/sh\n{script}\n")
    (world.bin / "code-server").chmod(0o755)
    world.env["EXTENSIONS_GALLERY"] = "{}"
    # `.ci/vscode` has filled npm's cache, so the world needs no registry.
    cache = os.environ["CODEXD_TEST_NPM_CACHE"]
    npm = {"npm_config_cache": cache, "npm_config_offline": "true"}
    npm["PATH"] = f"{world.bin}:{home}/bin:{world.env['PATH']}"
    return world.cli("install", "vscode", env=npm).stdout


def configure(world, settings):
    """The editor is remote, so a path counts only in the machine's settings."""
    for scope in ("User", "Machine"):
        file = world.home / f".local/share/code-server/{scope}/settings.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(QUIET | settings))


@contextmanager
def opened(world, folder):
    """Opens a folder that the user has not trusted yet."""
    password = secrets.token_hex()
    options = "--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"
    with (world.base / "code-server.err").open("w") as errors:
        server = world.spawn("code-server", *options, env={"PASSWORD": password}, stderr=errors)
    url = next(m[0] for line in server.stdout if (m := re.search(r"http://127[\d.:]+", line)))
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"),
                args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
            )
            page = browser.new_page(viewport={"width": 1100, "height": 800})
            page.set_default_timeout(60_000)
            page.request.post(f"{url}/login", form={"password": password})
            page.goto(f"{url}/?folder={folder}")
            try:
                yield Window(page)
            except BaseException:
                page.screenshot(path=Path(os.environ["CODEXD_TEST_VSCODE"]).parent / "failure.png")
                raise
    finally:
        server.terminate()


class Window:
    def __init__(self, page):
        self.page = page
        self.status = page.locator(".statusbar-item", has_text="codexd:")
        self.problems = page.locator(".markers-panel")

    def _pick(self, typed, label):
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(typed)
        self.choose(label)

    def choose(self, label):
        # Case matters, since the rows of the last list linger for a moment.
        row = re.compile(re.escape(label))
        self.page.locator(".quick-input-list .monaco-list-row", has_text=row).first.click()

    def command(self, title):
        self._pick(f">{title}", title)

    def open(self, name):
        self._pick(name, name)

    def click_lens(self, finding, title):
        row = self.page.locator(".codelens-decoration:visible", has_text=finding)
        row.get_by_role("button", name=title, exact=True).click()

    def click_in_title(self, title):
        self.page.locator(".editor-actions").get_by_role("button", name=title, exact=True).click()

    def answer(self, question, text):
        expect(self.page.locator(".quick-input-message")).to_contain_text(question)
        self.page.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def says(self, text):
        toast = self.page.locator(".notification-list-item", has_text=text).first
        expect(toast).to_be_visible()
        return toast

    def status_is(self, text):
        expect(self.status).to_have_text(f"codexd: {text}")
