"""The installed extension, in a real VS Code in a real browser. `.ci/vscode` runs these.

CODEXD_TEST_PICTURE names a file for the picture in docs/editors.md.
"""

import os

import pytest

from tests.lsp.shop import CART, EXACT, FIX, FLOAT, codex, shop
from tests.support.world import CODEXD, eventually

if not os.environ.get("CODEXD_TEST_VSCODE"):
    pytest.skip("needs code-server and Chromium: run .ci/vscode", allow_module_level=True)

from playwright.sync_api import expect

from tests.vscode import window

pytestmark = pytest.mark.timeout(600)


def test_an_agent_s_findings_appear_and_are_dismissed_disputed_and_fixed(world):
    project = shop(world)
    file = project.root / "cart.py"
    assert "Installed the extension in code-server" in window.install(world)
    window.configure(world, {"security.workspace.trust.enabled": False})
    # It is where `uv tool` puts it, which is not on the editor's PATH.
    (world.home / ".local/bin").mkdir()
    (world.bin / "codexd").rename(world.home / ".local/bin/codexd")
    with window.opened(world, project.root) as code:
        page = code.page
        code.status_is("all clear")
        project.session().reviewed("cart.py", CART)
        code.status_is("3 findings")
        code.open("cart.py")
        expect(page.locator(".squiggly-error")).to_have_count(1)
        # VS Code asks for no lenses once the editor has lost the focus.
        expect(page.locator(".codelens-decoration", has_text="Dismiss")).to_have_count(3)
        code.status.click()
        code.choose("Show the findings")
        expect(code.problems).to_contain_text("1999 cents at 15% becomes")
        expect(code.problems).to_contain_text("Fix: Multiply first")
        if picture := os.environ.get("CODEXD_TEST_PICTURE"):
            page.keyboard.press("Control+B")
            expect(page.locator(".part.sidebar")).to_be_hidden()
            page.screenshot(path=picture)

        code.click_lens("An empty cart", "Dismiss")
        code.answer("Why do you dismiss it?", "Carts are never empty.")
        code.status_is("2 findings")
        expect(code.problems).not_to_contain_text("An empty cart")
        assert [f["reason"] for f in project.findings("dismissed")] == ["Carts are never empty."]
        assert len(world.codex.requests) == 1

        code.click_lens("A refund's label", "Dispute")
        code.answer("Tell Codex why", "Refunds have their own page.")
        expect(
            code.says("Codex withdraws").locator(".notification-list-item-message a")
        ).to_have_count(0)
        code.status_is("1 finding")

        # The first fix has two files, the second has a note, and the last is plain.
        for more, view, text in (
            ("echo 'import cart' > test_cart.py", ".multiDiffEditor", "import cart"),
            ("chmod +x cart.py", ".editor-instance", "has mode 755"),
        ):
            world.codex.script = codex(f"{FIX}; {more}")
            code.click_lens("The discount", "Fix")
            expect(page.locator(view)).to_contain_text(text)
            code.click_in_title("Discard")
            expect(page.locator(".tab")).to_have_count(1)
        world.codex.script = codex()
        code.click_lens("The discount", "Fix")
        expect(page.locator(".monaco-diff-editor .editor.modified")).to_contain_text(EXACT)
        code.says("passed its review")
        assert file.read_text() == CART
        code.click_in_title("Apply")
        code.status_is("all clear")
        expect(page.locator(".tab")).to_have_count(1)
        assert file.read_text() == CART.replace(FLOAT, EXACT)
        assert [f["severity"] for f in project.findings("fixed")] == ["high"]

        code.command("codexd: Check the Branch")
        code.says("the check passes")
        code.command("codexd: Pause Reviews")
        code.status_is("paused")
        code.status.click()
        code.choose("Resume reviews")
        code.status_is("all clear")
    assert "Removed the extension" in world.cli("uninstall", "vscode").stdout
    assert "Nothing was installed" in world.cli("uninstall", "vscode").stdout


def test_a_new_user_trusts_the_folder_sets_the_path_turns_reviews_on_and_types(world):
    world.config(debounceMs=0)
    project = shop(world, marker=False)
    window.install(world)
    (world.bin / "codexd").unlink()
    window.configure(world, {"security.workspace.trust.startupPrompt": "never"})
    with window.opened(world, project.root) as code:
        page = code.page
        expect(page.locator(".statusbar")).to_contain_text("Restricted Mode")
        code.command("Extensions: Show Installed Extensions")
        expect(page.locator(".extension-list-item", has_text="codexd")).to_be_visible()
        expect(code.status).to_have_count(0)  # Had it run, it would say that codexd is missing.
        code.command("Workspaces: Manage Workspace Trust")
        page.get_by_role("button", name="Trust", exact=True).click()
        code.says("codexd is not on PATH")
        code.status_is("not running")
        code.command("View: Close All Editors")

        settings = {"codexd.path": str(CODEXD), "codexd.reviewSaves": True}
        window.configure(world, settings | {"files.autoSave": "afterDelay"})
        expect(code.status).to_have_count(0)
        code.command("codexd: Turn Reviews On in This Project")
        expect(page.locator(".part.panel")).to_contain_text("or cancel?")
        assert not (project.root / ".codex-pair").exists()
        page.keyboard.press("Enter")
        expect(page.locator(".part.panel")).to_contain_text("Create it?")
        page.keyboard.press("Enter")
        code.status_is("all clear")

        code.open("cart.py")
        page.locator(".editor-instance .view-lines").click()
        page.keyboard.press("Control+End")
        for line in ("a = 1", "b = 2"):
            page.keyboard.insert_text(f"{line}\n")
            eventually(lambda line=line: line in (project.root / "cart.py").read_text())
            code.status_is("1 file queued")
        assert not world.codex.requests
        page.keyboard.press("Control+S")
        code.status_is("all clear")
        assert [r.changed_lines("cart.py") for r in world.codex.requests] == [["a = 1", "b = 2"]]
