"""A real Neovim, set up as docs/editors.md says. CODEXD_TEST_NVIM names another one."""

import json
import os
import re
import shutil

import pytest

from tests.lsp.shop import CART, EXACT, FLOAT, shop
from tests.support.world import CHECKOUT, eventually

NVIM = os.environ.get("CODEXD_TEST_NVIM") or shutil.which("nvim")
BUG = '  price = "😀"  # BUG:high:text'
SCRIPT = """
local function wait_for(what, check)
  assert(vim.wait(90000, check, 20), what .. " never came")
end
local function shown()
  return vim.diagnostic.get(0)
end
local function save(line)
  vim.api.nvim_buf_set_lines(0, 1, 2, false, { line })
  vim.cmd("silent write")
end

local ok, problem = pcall(function()
  save(vim.env.BUG)
  wait_for("the diagnostic", function() return #shown() == 1 end)
  io.stdout:write(vim.fn.json_encode(shown()[1]))
  save("price = 1")
  wait_for("its end", function() return #shown() == 0 end)
end)
io.stderr:write(problem or "")
vim.cmd(ok and "qall!" or "cquit")
"""


@pytest.mark.skipif(not NVIM, reason="Neovim (nvim) is not installed")
def test_a_finding_shows_after_a_save_and_clears_after_the_fix(world):
    project = world.project(files={"src/cart.py": "old = 1\n"}, debounceMs=0)
    manual = (CHECKOUT / "docs/editors.md").read_text()
    world.run("sh", "-ec", re.search(r"## Neovim\s+```sh\n(.*?)```", manual, re.S)[1], check=0)
    (script := world.base / "script.lua").write_text(SCRIPT)
    command = NVIM, "--headless", "src/cart.py", "-c", f"luafile {script}"
    shown = json.loads(world.run(*command, cwd=project.root, env={"BUG": BUG}, check=0).stdout)
    assert (shown["source"], shown["severity"], shown["lnum"]) == ("codexd", 1, 1)
    assert (shown["col"], shown["end_col"]) == (2, len(BUG.encode()))
    assert world.codex.requests[0].changed_lines("src/cart.py") == [BUG]
    fixed = eventually(lambda: project.findings("fixed"))
    assert [finding["id"] for finding in fixed] == [shown["code"]]


ACTIONS = """
local function choose(line, title)
  local at, chosen = { line = line, character = 0 }, nil
  local params = vim.lsp.util.make_range_params(0, "utf-16")
  params.range, params.context = { start = at, ["end"] = at }, { diagnostics = {} }
  assert(vim.wait(90000, function()
    local _, reply = next(vim.lsp.buf_request_sync(0, "textDocument/codeAction", params) or {})
    for _, action in ipairs(reply and reply.result or {}) do
      chosen = action.command.title == title and action.command or chosen
    end
    return chosen ~= nil
  end, 100), title .. " was never offered")
  vim.lsp.buf_request_sync(0, "workspace/executeCommand", chosen)
end
local function wait_for(what, check)
  assert(vim.wait(90000, check, 20), what .. " never came")
end

local ok, problem = pcall(function()
  wait_for("the findings", function() return #vim.diagnostic.get(0) == 3 end)
  vim.api.nvim_feedkeys("Carts are never empty.\\r", "t", false)
  choose(12, "Dismiss")
  wait_for("the dismissal", function() return #vim.diagnostic.get(0) == 2 end)
  choose(8, "Fix")
  wait_for("the diff", function() return vim.fn.winnr("$") == 2 end)
  io.stdout:write(table.concat(vim.fn.getbufline(vim.fn.winbufnr(2), 1, "$"), "\\n"))
  choose(8, "Apply the fix")
  wait_for("the reload", function() return vim.fn.getline(9):find("//") ~= nil end)
end)
io.stderr:write(problem or "")
vim.cmd(ok and "qall!" or "cquit")
"""


@pytest.mark.skipif(not NVIM, reason="Neovim (nvim) is not installed")
def test_a_reason_is_typed_and_a_fix_is_shown_and_applied(world):
    project = shop(world)
    project.session().reviewed("cart.py", CART)
    (plugin := world.base / "codexd.lua").write_text(world.cli("lsp", "--neovim").stdout)
    (script := world.base / "script.lua").write_text(ACTIONS)
    command = NVIM, "--headless", "--cmd", f"luafile {plugin}", "cart.py", "-c", f"luafile {script}"
    assert f"+    return {EXACT}" in world.run(*command, cwd=project.root, check=0).stdout
    assert project.findings("dismissed")[0]["reason"] == "Carts are never empty."
    assert (project.root / "cart.py").read_text() == CART.replace(FLOAT, EXACT)
