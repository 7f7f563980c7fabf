--- Keeps uprobes in the processes that would lose them. The kernel tells a process by the memory of the
--- thread that holds the event (`__uprobe_perf_filter`), so an event that is not inherited ends with its
--- thread, and is then set anew on another. An inherited one is dropped by an exec that gains privilege,
--- and the probe then goes in every process. The kernel gives no notice of either, so this looks now and then.
local host = require("kperf.native.host")
local native = require("kperf.native.links")
local native_target = require("kperf.native.target")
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
--- Of links that children inherit, with the target's count of execs without events as it began.
---@type table<kperf.native.Links, { target: kperf.native.Target, bare_execs: integer }>
local inherited = {}
local listened = setmetatable({}, { __mode = "k" })
local timer

local ESCAPED = "a set-user-ID program dropped the target's uprobes, so a moment of its calls may be missing\n"
  .. "  from now on they are set in every process that has the file"

local function look_at_inherited()
  for links, known in pairs(inherited) do
    if not links:is_open() then
      inherited[links] = nil
    elseif native.bare_execs(known.target) > known.bare_execs then
      inherited[links] = nil
      local ok, err = pcall(links.spread, links)
      host.warn(ok and ESCAPED or "a set-user-ID program dropped the target's uprobes: " .. tostring(err))
    end
  end
end

---@param pid integer
---@param holder kperf.bpf.Holder
local function look_at(pid, holder)
  local tid = native_target.live_thread(pid)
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
  look_at_inherited()
  if not (next(watched) or next(inherited)) then
    timer:stop()
  end
end

local function start_looking()
  if not (next(watched) or next(inherited)) then
    timer = timer or assert(uv.new_timer())
    timer:start(LOOK_EVERY_MS, LOOK_EVERY_MS, look)
    timer:unref()
  end
end

--- Sets inherited uprobes in every process if one of the target's loses them, until `links` is closed.
---@param links kperf.native.Links
---@param target kperf.Target
function M.follow_children(links, target)
  start_looking()
  inherited[links] = inherited[links]
    or { target = target.native, bare_execs = native.bare_execs(target.native) }
  -- A short run still gets its warning.
  if not listened[target] then
    listened[target] = true
    target.ended:listen(look_at_inherited)
  end
end

--- Calls `attach` with another thread of the process whenever the holder exits, until `links` is closed.
---@param links kperf.native.Links
---@param pid integer
---@param attach fun(tid: integer)
function M.follow(links, pid, attach)
  start_looking()
  local holders = watched[links] or {}
  watched[links], holders[pid] = holders, holders[pid] or { tid = pid }
  table.insert(holders[pid], attach)
end

return M
