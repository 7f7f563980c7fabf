--- The children that a process has already, which a target leaves out by default.
local contents = require("kperf.internal.contents")
local host = require("kperf.native.host")
local list_directory = require("kperf.internal.list_directory")
local uv = require("luv")

local M = {}

-- In ticks of 10 ms, as /proc counts.
local NOTABLE_TICKS = 5
local MOST_NAMED = 8

---@param pid integer
---@param tid integer|string
---@param into integer[]
local function add_children(pid, tid, into)
  for child in (contents(("/proc/%d/task/%s/children"):format(pid, tid)) or ""):gmatch("%d+") do
    into[#into + 1] = tonumber(child) ~= uv.os_getpid() and tonumber(child) or nil
  end
end

--- The living descendants of these processes, at any depth, less the host and its own.
---@param pids integer[]
---@return integer[]
function M.descendants(pids)
  local family, seen, found = { unpack(pids) }, {}, {}
  for index, pid in ipairs(family) do
    found[#found + 1] = index > #pids and not seen[pid] and pid or nil
    seen[pid] = true
    for _, tid in ipairs((list_directory(("/proc/%d/task"):format(pid)))) do
      add_children(pid, tid, family)
    end
  end
  return found
end

--- Such as "nginx (1234), nginx (1235)"; nil if none of the descendants of `pid` is alive.
---@param pid integer
---@return string?
function M.describe_descendants(pid)
  local names = {}
  for _, member in ipairs(M.descendants({ pid })) do
    local comm, state = (contents(("/proc/%d/stat"):format(member)) or ""):match("%((.*)%) (%a)")
    names[#names + 1] = comm and state ~= "Z" and ("%s (%d)"):format(host.printable(comm), member) or nil
  end
  local more = #names > MOST_NAMED and (" and %d more"):format(#names - MOST_NAMED) or ""
  return names[1] and table.concat(names, ", ", 1, math.min(#names, MOST_NAMED)) .. more
end

---@param pids integer[]
---@return table<integer, number> ticks of CPU time by pid
local function cpu_times(pids)
  local times = {}
  for _, pid in ipairs(pids) do
    local stat = contents(("/proc/%d/stat"):format(pid)) or ""
    local user, system = stat:match(".*%) " .. ("%S+ "):rep(11) .. "(%d+) (%d+)")
    times[pid] = user and user + system
  end
  return times
end

---@param pids integer[]
---@param before table<integer, number>
---@return number
local function ticks_since(pids, before)
  local ticks = 0
  for pid, time in pairs(cpu_times(pids)) do
    ticks = ticks + time - (before[pid] or time)
  end
  return ticks
end

--- A server's parent is idle, and a profile of it is empty for no reason that the user can see.
---@param pids integer[]
---@return fun() check warns if the children that they have now did nearly all the work until then
function M.watch_left_out(pids)
  local children, named, left_out = {}, {}, {}
  for _, pid in ipairs(pids) do
    named[pid] = true
    add_children(pid, pid, children)
  end
  for _, pid in ipairs(children) do
    left_out[#left_out + 1] = not named[pid] and pid or nil
  end
  local own_before, others_before = cpu_times(left_out[1] and pids or {}), cpu_times(left_out)
  return function()
    local others = ticks_since(left_out, others_before)
    if others >= NOTABLE_TICKS and others > 10 * ticks_since(pids, own_before) then
      local cause =
        "the work was done by children that the target had before it was attached to, which were left out"
      host.warn(("%s\n  to include them, give -p %d+"):format(cause, pids[1]))
    end
  end
end

return M
