-- codexd for Neovim 0.7 and later: each save is reviewed, and findings show as diagnostics.
-- Put this file in ~/.config/nvim/plugin/. If codexd is not on PATH, set vim.g.codexd_command.

local clients, starting, diffs = {}, {}, {}

local handlers = {
  ["codexd/input"] = function(_, params)
    return vim.fn.input(params.prompt .. " ")
  end,
  -- A fix opens in a split. An empty diff means that it was applied or discarded.
  ["codexd/diff"] = function(_, fix)
    if diffs[fix.id] and vim.api.nvim_buf_is_valid(diffs[fix.id]) then
      vim.api.nvim_buf_delete(diffs[fix.id], { force = true })
    end
    if fix.diff == "" then
      vim.cmd("checktime")
      return
    end
    local buffer, window = vim.api.nvim_create_buf(false, true), vim.api.nvim_get_current_win()
    vim.api.nvim_buf_set_lines(buffer, 0, -1, false, vim.split(fix.diff, "\n"))
    vim.bo[buffer].filetype, vim.bo[buffer].modifiable = "diff", false
    vim.cmd("botright sbuffer " .. buffer)
    vim.api.nvim_set_current_win(window)
    diffs[fix.id] = buffer
  end,
}

-- A linked worktree, whose .git is a file, may share its main checkout's marker.
local function root_of(file)
  local folder = vim.fn.fnamemodify(vim.fn.resolve(file), ":h")
  while folder ~= vim.fn.fnamemodify(folder, ":h") do
    for _, sign in ipairs({ "/.codex-pair/context.md", "/.git" }) do
      if vim.fn.filereadable(folder .. sign) == 1 then
        return folder
      end
    end
    folder = vim.fn.fnamemodify(folder, ":h")
  end
end

local function attach(event)
  local root = vim.bo[event.buf].buftype == "" and root_of(vim.api.nvim_buf_get_name(event.buf))
  if not root then
    return
  end
  local config = {
    name = "codexd",
    cmd = { vim.g.codexd_command or "codexd", "lsp" },
    root_dir = root,
    init_options = { handles = vim.tbl_keys(handlers) },
    handlers = handlers,
    on_exit = function()
      clients[root] = nil
    end,
  }
  if vim.lsp.start then
    clients[root] = vim.lsp.start(config, { bufnr = event.buf })
  else
    clients[root] = clients[root] or vim.lsp.start_client(config)
    if clients[root] then
      vim.lsp.buf_attach_client(event.buf, clients[root])
    end
  end
  starting[event.buf] = function()
    local client = clients[root] and vim.lsp.get_client_by_id(clients[root])
    return not client or client.initialized
  end
end

-- Neovim tells a server nothing of a save that comes before it is ready.
local function await_server(event)
  local ready = starting[event.buf]
  starting[event.buf] = nil
  if ready and not ready() and vim.wait(10000, ready) then
    -- The answer shows that the server has read the file as it is before this save.
    local start = { line = 0, character = 0 }
    vim.lsp.buf_request_sync(event.buf, "textDocument/codeAction", {
      textDocument = { uri = vim.uri_from_bufnr(event.buf) },
      range = { start = start, ["end"] = start },
      context = { diagnostics = {} },
    }, 10000)
  end
end

local group = vim.api.nvim_create_augroup("codexd", {})
vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, { group = group, callback = attach })
vim.api.nvim_create_autocmd("BufWritePre", { group = group, callback = await_server })
