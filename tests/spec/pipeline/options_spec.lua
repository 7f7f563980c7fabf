-- Each option of each source, on live, perf.data and .db input, changes something or is an error.
local files = require("support.spe_files")
local host = require("kperf.native.host")
local kinds = require("support.kinds")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local HANDLE = kinds.WORKLOAD .. ":handle"
local MISSING = "/nonexistent/symbols"

-- The options in the annotations of a class and those that it extends.
local function declared(class)
  local reference = support.read(support.root .. "/docs/reference.md")
  local section, names = assert(reference:match("\n## " .. class .. "\n(.-\n)## "), class), {}
  local parent = section:match("It also has all of `([%w.]+)`")
  for name in section:gmatch("\n| `([%w_]+)%??`") do
    table.insert(names, name)
  end
  for _, name in ipairs(parent and declared(parent) or {}) do
    table.insert(names, name)
  end
  return names
end

local function ring_bytes()
  local total = 0
  for first, last in support.read("/proc/self/maps"):gmatch("(%x+)%-(%x+) [^\n]*anon_inode[^\n]*") do
    total = total + tonumber(last, 16) - tonumber(first, 16)
  end
  return total
end

-- What can be seen of a run. Each is the same for two runs with the same options.
local SEEN = {
  columns = function(run)
    return table.concat(run.rows:names(), " ")
  end,
  any = function(run)
    return #run.rows > 0
  end,
  name = function(run)
    return run.stats.source
  end,
  event = function(run)
    return run.stats.event
  end,
  backend = function(run)
    return run.stats.backend
  end,
  span = function(run)
    return run.stats.span
  end,
  ring = function(run)
    return run.ring_bytes
  end,
  several = function(run)
    return #run.rows > 1
  end,
  dozens = function(run)
    return #run.rows > 24
  end,
  interval = function(run)
    return run.stats.every
  end,
  counted = function(run)
    return #run.rows > 0 and run.rows:sum("faults") > 0
  end,
  in_kernel = function(run)
    return run.rows:has("stack") and #run.rows:where({ module = "[kernel]" }) > 0
  end,
}

-- For each option, a value and where it shows. Bounds on memory show only under a load, in their sources' own specs.
local function with_common(own)
  own.name = { "other", "name" }
  own.paused = own.paused or { true, "any" }
  own.keep = own.keep or { "1ns", "dozens" }
  own.symbols = { MISSING }
  own.target, own.memory = false, false
  return own
end

local function tracer(name, class, own)
  own.min_dur, own.stack, own.ring = { "100s", "any" }, { true, "columns" }, { "2MiB", "ring" }
  own.keep = { "1ns", "several" }
  return {
    name = name,
    open = kperf.trace[name],
    class = class,
    base = { ring = "1MiB" },
    tries = with_common(own),
  }
end

local function spe_recording()
  local packets = {}
  for i = 1, 30 do
    packets[i] = files.record({ op = 0x100, pc = 0x20, addr = 0x10000, latency = i, tid = 1, ticks = i })
  end
  return perfdata.saved(files.file({ files.comm({ tid = 1 }, "one"), files.data({}, table.concat(packets)) }))
end

local spans = tracer("spans", "kperf.SpanOptions", {
  call = { kinds.WORKLOAD .. ":main", "span" },
  from = { "uprobe:" .. HANDLE },
  to = { "uprobe:" .. HANDLE },
  events = { "faults", "columns" },
})
spans.base.call = HANDLE

local SOURCES = {
  {
    name = "sample",
    open = kperf.sample,
    class = "kperf.SampleOptions",
    base = { event = "page-faults", period = 1, ring = "64KiB" },
    perf = { "-e", "page-faults", "-c", "1" },
    tries = with_common({
      event = { "context-switches", "event" },
      hz = { 10 },
      period = { 1000, "dozens" },
      stack = { "fp", "columns" },
      read = { "task-clock", "columns" },
      fields = { "addr", "columns" },
      ring = { "1MiB", "ring" },
    }),
  },
  {
    name = "count",
    open = kperf.count,
    class = "kperf.CountOptions",
    base = { events = { "faults" }, backend = "perf" },
    tries = with_common({
      events = { { "task-clock" }, "columns" },
      metrics = { { "page_fault_rate" }, "columns" },
      per = { "thread", "columns" },
      every = { "1ms", "several" },
      backend = { "bpf", "backend" },
      keep = { "20ms", "interval" },
      paused = { true, "counted" },
    }),
  },
  {
    name = "spe",
    open = kperf.spe,
    class = "kperf.SpeOptions",
    base = {},
    recorded = spe_recording,
    tries = with_common({
      event = { "arm_spe/store_filter=1/", "any" },
      loads = { false, "any" },
      stores = { true, "any" },
      branches = { true, "any" },
      min_latency = { 20, "dozens" },
      period = { 4096 },
      physical = { true },
      snapshot = { true },
      ring = { "1MiB" },
      columns = { "latency", "columns" },
      midr = { "not a number" },
    }),
  },
  tracer("files", "kperf.TraceOptions", {}),
  tracer("faults", "kperf.TraceOptions", {}),
  tracer("syscalls", "kperf.SyscallOptions", { names = { "reboot", "any" } }),
  tracer("offcpu", "kperf.OffcpuOptions", { kernel_stack = { true, "in_kernel" } }),
  spans,
}

local function run(kind, path, changes)
  local options = { target = path and kperf.open(path) or kperf.launch({ kinds.WORKLOAD }) }
  for _, given in ipairs({ kind.base, changes }) do
    for name, value in pairs(given) do
      options[name] = value
    end
  end
  local before = ring_bytes()
  local warn, said = host.warn, {}
  function host.warn(text)
    table.insert(said, text)
  end
  local ok, source = pcall(kind.open, options)
  host.warn = warn
  if not ok then
    options.target:close()
    return nil, source
  end
  local result = { ring_bytes = ring_bytes() - before, rows = source:collect() }
  result.said = table.concat(said, "\n")
  result.stats = result.rows:stats()
  return result
end

-- A script must be able to replay its own recording, so a file that cannot tell whether it agrees
-- with an option gives a warning. So does one with other intervals or keys, or without stacks.
local function is_excused(name, path, result)
  if result.said:find(('option "%s" has no effect'):format(name), 1, true) then
    return not (path:find("%.db$") and result.stats.settings)
  elseif name == "keep" then
    return #result.rows == 1 and result.stats.backend -- a total ends with its recording
  elseif name == "stack" then
    return result.said:find("have no stacks") or result.rows:has("ip") -- a stack of one frame
  end
  return (name == "every" or name == "per") and result.said:find("as they were recorded")
end

local function try_all(kind, path)
  local usual, silent = assert(run(kind, path, {})), {}
  for _, name in ipairs(declared(kind.class)) do
    local try = kind.tries[name]
    assert.is_not_nil(try, "this spec has no value for " .. name)
    local result, err = run(kind, path, try and { [name] = try[1] } or {})
    if try and not result then
      assert.is_string(err.code, tostring(err))
    elseif try and path and is_excused(name, path, result) then
      assert.equal(#usual.rows, #result.rows)
    elseif try and not (try[2] and SEEN[try[2]](result) ~= SEEN[try[2]](usual)) then
      table.insert(silent, name)
    end
  end
  assert.same({}, silent)
  return usual.rows
end

for _, kind in ipairs(SOURCES) do
  describe("each option of " .. kind.name .. " changes something or is an error", function()
    support.skip_rest_unless(support.is_root, "BPF and the kernel's samples need root")

    it("live and on a .db", function()
      local path = support.scratch() .. "/run.db"
      try_all(kind, kind.recorded and kind.recorded()):save(path)
      try_all(kind, path)
    end)

    if kind.perf then
      it("on a perf.data", function()
        support.need("perf")
        local path = support.scratch() .. "/perf.data"
        support.output(
          support.prefixed({ "perf", "record", "-qN", "-o", path, unpack(kind.perf) }, { kinds.WORKLOAD })
        )
        try_all(kind, path)
      end)
    end
  end)
end

it("an SPE filter that cannot be applied to stored rows is an error", function()
  local options = { target = kperf.open(spe_recording()), event = "arm_spe/event_filter=2/" }
  support.raises("usage", '"event_filter=2" cannot change', kperf.spe, options)
end)
