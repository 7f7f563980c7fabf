--- Cleaning up after a function that may raise. The function may wait, and its error is raised again as it was.
local M = {}

---@param release fun()
---@param always boolean
---@param ok boolean
---@param ... any the function's results, or its error
---@return any ...
local function finish(release, always, ok, ...)
  if always or not ok then
    release()
  end
  if not ok then
    error((...), 0)
  end
  return ...
end

--- Gives the results of `fn`, and calls `release` whether or not it raises.
---@param fn function
---@param release fun()
---@return any ...
function M.after(fn, release)
  return finish(release, true, pcall(fn))
end

--- Gives the results of `fn`, and calls `release` only if it raises.
---@param fn function
---@param release fun()
---@return any ...
function M.on_error(fn, release)
  return finish(release, false, pcall(fn))
end

return M
