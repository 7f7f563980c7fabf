--- `kperf.bpf` without a kernel: a probe's function is called as plain Lua, on events that a test makes up.
local bit = require("bit")
local btf = require("kperf.internal.bpf.compiler.btf")
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")
local intrinsics = require("kperf.internal.intrinsics")
local ip = require("kperf.internal.bpf.ip")
local layout = require("kperf.internal.bpf.layout")
local objects = require("kperf.internal.bpf.simulation.objects")
local review = require("kperf.internal.bpf.simulation.review")
local build = require("kperf.internal.table.build")
local wildcard = require("kperf.internal.bpf.points.wildcard")

--- What `bpf.pid()` and its like give during a made-up event. Each stays until it is given again.
---@class kperf.testing.Task
---@field pid? integer default: 1
---@field tid? integer default: `pid`
---@field cpu? integer
---@field uid? integer
---@field cgroup? integer
---@field comm? string default: "test"
---@field argv? string
---@field now? integer nanoseconds
---@field stack? string[] the names of its functions, innermost first
---@field task? table what `bpf.task()` gives. A task's `tgid`, `pid` and `is_target` answer the calls that take one
---@field counters? table<string, integer> by event

--- Runs the probes that match a point, and gives how many did.
---@alias kperf.testing.Fire fun(point: string, event?: table, task?: kperf.testing.Task): integer

local M = {}

local TASK = {
  comm = check.string,
  argv = check.string,
  stack = check.table,
  task = check.table,
  counters = check.table,
}
for name in ("pid tid cpu uid cgroup now"):gmatch("%S+") do
  TASK[name] = check.integer(0)
end

---@param type_name string
---@param value any
---@return any
local function cast(type_name, value)
  local ctype = btf.named(type_name)
  if ctype.kind == "boolean" then
    return value ~= 0
  elseif ctype.kind ~= "integer" then
    return value
  end
  local exact =
    ffi.cast(("%sint%d_t"):format(ctype.signed and "" or "u", 8 * ctype.size), ffi.cast("int64_t", value))
  return ctype.size == 8 and not ctype.signed and exact or tonumber(exact)
end

---@param value string
---@param size? integer
---@return string
local function read_string(value, size)
  return value:match("^%Z*"):sub(1, math.max(size and tonumber(size) or layout.TEXT_SIZE, 0))
end

---@param number any
---@return integer
local function ntohl(number)
  return bit.bswap(bit.tobit(number)) % 2 ^ 32
end

local FUNCTIONS = {
  cast = cast,
  str = read_string,
  ustr = read_string,
  ntohl = ntohl,
  ntohs = function(number)
    return math.floor(ntohl(number) / 65536)
  end,
  bytes = function(value, size)
    return value:sub(1, size and math.max(tonumber(size) or 0, 0) or -1)
  end,
  ip = function(value)
    return ip.format(
      type(value) == "string" and ip.parse(value) or ffi.string(ffi.new("uint32_t[1]", value), 4)
    )
  end,
  is_target = function(task)
    return task.is_target ~= false
  end,
}

--- The members of kperf.bpf.
---@param task kperf.testing.Task
---@param probes table[]
---@return table<string, function>
local function members(task, probes)
  local bpf = setmetatable({}, { __index = FUNCTIONS })
  for name in ("cpu uid cgroup comm now task"):gmatch("%S+") do
    bpf[name] = function()
      return task[name]
    end
  end
  function bpf.pid(other)
    return other and other.tgid or task.pid
  end
  function bpf.tid(other)
    return other and other.pid or task.tid
  end
  function bpf.argv(list)
    return list and table.concat(list, " ", list[0] and 0 or 1) or task.argv
  end
  function bpf.counter(event)
    return task.counters[event] or 0
  end
  function bpf.stack()
    return build.stack(task.stack)
  end
  bpf.ustack, bpf.kstack = bpf.stack, bpf.stack
  for kind in ("count stats hist map per_thread stream"):gmatch("%S+") do
    bpf[kind] = function(names)
      return objects.new(kind, kind ~= "per_thread" and names or nil, task)
    end
  end
  function bpf.on(points, fn, options)
    local probe = { points = check.list_of(check.c_string)(points, "the point of bpf.on") }
    probe.fn, probe.is_on = check.func(fn, "the second argument of bpf.on"), not (options and options.paused)
    for verb, is_on in pairs({ start = true, pause = false, close = false }) do
      probe[verb] = function()
        probe.is_on, probe.is_closed = is_on and not probe.is_closed, probe.is_closed or verb == "close"
        return probe
      end
    end
    table.insert(probes, probe)
    return probe
  end
  return bpf
end

--- Those that are set at a point, which there must be.
---@param probes table[]
---@param point string
---@return table[]
local function probes_at(probes, point)
  local found, known = {}, {}
  for _, probe in ipairs(probes) do
    for _, pattern in ipairs(probe.points) do
      table.insert(known, pattern)
      if found[#found] ~= probe and (pattern == point or wildcard.matcher(pattern)(point)) then
        table.insert(found, probe)
      end
    end
  end
  return found[1] and found or errors.unknown("point of a probe", point, known) or {}
end

---@param test fun(fire: kperf.testing.Fire): ...
---@return any ...
function M.run(test)
  local task = { pid = 1, tid = 1, cpu = 0, uid = 0, cgroup = 1, now = 0, comm = "test", argv = "test" }
  task.stack, task.task, task.counters = { "main" }, {}, {}
  local probes, types, outer = {}, {}, intrinsics.simulation
  local function fire(point, given, changes)
    changes = check.options(changes, TASK, "a made-up task")
    changes.tid = changes.tid or changes.pid
    for name, value in pairs(changes) do
      task[name] = value
    end
    local event, fired = check.table(given or {}, "a made-up event"), 0
    for _, probe in ipairs(probes_at(probes, check.string(point, "the point"))) do
      if probe.is_on then
        review.run(probe.fn, point, event, task, types)
        probe.fn(setmetatable({ probe = point }, { __index = event }))
        fired = fired + 1
      end
    end
    return fired
  end
  local function finish(ok, ...)
    intrinsics.simulation = outer
    if not ok then
      error((...), 0)
    end
    return ...
  end
  intrinsics.simulation = members(task, probes)
  return finish(pcall(test, fire))
end

return M
