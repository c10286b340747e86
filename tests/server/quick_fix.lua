-- Does what a user does: waits for the underline, goes there, takes the first action, and saves.
local function wait(what, condition)
  assert(vim.wait(120000, condition, 20), "waited in vain for " .. what)
end

local function text()
  return vim.api.nvim_buf_get_lines(0, 0, -1, true)
end

local worked, problem = pcall(function()
  wait("the underline", function() return #vim.diagnostic.get(0) > 0 end)
  vim.api.nvim_win_set_cursor(0, { vim.diagnostic.get(0)[1].lnum + 1, 0 })
  vim.ui.select = function(items, _, choose)
    io.stdout:write(items[1].action.title)
    choose(items[1], 1)
  end
  local before = text()
  vim.lsp.buf.code_action()
  wait("the underline to go", function() return #vim.diagnostic.get(0) == 0 end)
  vim.cmd.undo()
  assert(vim.deep_equal(text(), before), "one undo did not bring the old text back")
  vim.cmd.redo()
  vim.cmd.wall()
end)
io.stderr:write(problem or "")
vim.cmd(worked and "qall" or "cquit")
