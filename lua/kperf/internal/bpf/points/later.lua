--- Watches for a library that a point names and the target has yet to load. Where it will come from is a guess
--- until then, and nothing may hold the target up, so its mappings are looked at, less often as time goes by.
local files = require("kperf.internal.bpf.points.files")
local uv = require("luv")

local M = {}

local SOONEST_MS, LATEST_MS, SHARE_OF_AGE = 10, 500, 0.1

--- An overlay can give one file two devices, or two inode numbers.
---@param a kperf.bpf.File
---@param b kperf.bpf.File
---@return boolean
local function is_same(a, b)
  local first, second = assert(uv.fs_fstat(a.fd)), assert(uv.fs_fstat(b.fd))
  return first.size == second.size and (first.ino == second.ino or uv.fs_realpath(a.path) == b.path)
end

--- Whether one of `places` is in that file.
---@param places kperf.bpf.Place[]
---@param file kperf.bpf.File
---@return boolean
function M.covers(places, file)
  for _, place in ipairs(places) do
    if place.file and is_same(place.file, file) then
      return true
    end
  end
  return false
end

--- Calls `on_loaded` once, with the files of that name that the target then has.
---@param name string
---@param target kperf.Target
---@param on_loaded fun(found: kperf.bpf.File[])
---@return { close: fun() } watch
function M.watch(name, target, on_loaded)
  local timer, began = assert(uv.new_timer()), uv.now()
  local function close()
    if not timer:is_closing() then
      timer:close()
    end
  end
  local function look()
    local ok, found = pcall(files.mapped, name, target)
    if ok and found[1] then
      close()
      on_loaded(found)
    else
      timer:start(
        math.floor(math.min(math.max((uv.now() - began) * SHARE_OF_AGE, SOONEST_MS), LATEST_MS)),
        0,
        look
      )
    end
  end
  timer:start(SOONEST_MS, 0, look)
  timer:unref()
  return { close = close }
end

return M
