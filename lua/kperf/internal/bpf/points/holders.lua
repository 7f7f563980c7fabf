--- Keeps a uprobe in a process whose first thread exits. The kernel tells the process by the memory of
--- the thread that holds the event (`__uprobe_perf_filter`), so the probe ends with that thread. It
--- gives no notice, so the holder is looked at now and then, and the probe is set anew on another.
local host = require("kperf.native.host")
local native = require("kperf.native.links")
local uv = require("luv")

local M = {}

local LOOK_EVERY_MS = 20

---@class kperf.bpf.Holder
---@field tid integer
---@field is_new? boolean
---@field [integer] fun(tid: integer) each sets a site's probe on a thread

--- By pid.
---@type table<kperf.native.Links, table<integer, kperf.bpf.Holder>>
local watched = {}
local timer

---@param pid integer
---@param holder kperf.bpf.Holder
local function look_at(pid, holder)
  local tid = native.live_thread(pid)
  if tid == pid then
    return
  elseif tid ~= holder.tid then
    holder.tid, holder.is_new = tid, true
    for _, attach in ipairs(holder) do
      attach(tid)
    end
  elseif holder.is_new then
    -- Only now is it clear that the whole process was not exiting.
    holder.is_new = false
    host.warn(
      ("a thread that held the uprobes of process %d exited, so a moment's calls were missed\n  %s"):format(
        pid,
        "leave out `children = false`, and they depend on no thread"
      )
    )
  end
end

local function look()
  for links, holders in pairs(watched) do
    if not links:is_open() then
      watched[links], holders = nil, {}
    end
    for pid, holder in pairs(holders) do
      local ok, err = pcall(look_at, pid, holder)
      if not ok then
        host.warn(("the uprobes of process %d have ended with a thread of it: %s"):format(pid, tostring(err)))
      end
    end
  end
  if not next(watched) then
    timer:stop()
  end
end

--- Calls `attach` with another thread of the process whenever the holder exits, until `links` is closed.
---@param links kperf.native.Links
---@param pid integer
---@param attach fun(tid: integer)
function M.follow(links, pid, attach)
  if not next(watched) then
    timer = timer or assert(uv.new_timer())
    timer:start(LOOK_EVERY_MS, LOOK_EVERY_MS, look)
    timer:unref()
  end
  local holders = watched[links] or {}
  watched[links], holders[pid] = holders, holders[pid] or { tid = pid }
  table.insert(holders[pid], attach)
end

return M
