-- Each option of each source, on live, perf.data and .db input, changes something or is an error.
local bpf = require("kperf.bpf")
local check = require("kperf.check")
local files = require("support.spe_files")
local host = require("kperf.native.host")
local kinds = require("support.kinds")
local kperf = require("kperf")
local option_rule = require("support.options")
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

-- A BPF ring (map type 27) is mapped only as it fills, so its size comes from its descriptor.
local function ring_bytes()
  local total = 0
  local maps = support.read("/proc/self/maps"):gsub("memfd:kperf%-heap", "anon_inode")
  for first, last in maps:gmatch("(%x+)%-(%x+) [^\n]*anon_inode[^\n]*") do
    total = total + tonumber(last, 16) - tonumber(first, 16)
  end
  for _, fd in ipairs(support.list("/proc/self/fdinfo")) do
    local info = io.open("/proc/self/fdinfo/" .. fd)
    if info then
      total = total + ((info:read("*a") or ""):match("map_type:%s*27\n.-max_entries:%s*(%d+)") or 0)
      info:close()
    end
  end
  return total
end

-- What can be seen of a run. Each is the same for two runs with the same options.
local SEEN = {
  columns = function(run)
    return table.concat(run.rows:names(), " ")
  end,
  units = function(run)
    return run.rows:unit(run.rows:has("sum") and "sum" or "call")
  end,
  derived = function(run)
    return run.rows:has("func")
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
  method = function(run)
    return run.stats.method
  end,
  ten = function(run)
    return #run.rows >= 10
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
  -- With stacks, `runtimes` has its specs in spec/runtimes.
  own.runtimes = own.runtimes == nil and { false } or own.runtimes
  own.target, own.memory = false, false
  return own
end

local function tracer(name, class, own)
  own.min_dur, own.stack, own.ring = { "100s", "any" }, { true, "columns" }, { "2MiB", "ring" }
  own.keep, own.goroutines = { "1ns", "several" }, { true, "columns" }
  return {
    name = name,
    open = kperf.trace[name],
    class = class,
    base = { ring = "1MiB" },
    tries = with_common(own),
  }
end

local goroutines = tracer("goroutines", "kperf.GoroutineOptions", { program = { "/nonexistent/program" } })
goroutines.program, goroutines.tries.goroutines = require("support.go").program, { false }

local function spe_recording()
  local packets = {}
  for i = 1, 30 do
    packets[i] = files.record({ op = 0x100, pc = 0x20, addr = 0x10000, latency = i, tid = 1, ticks = i })
  end
  return perfdata.saved(files.file({ files.comm({ tid = 1 }, "one"), files.data({}, table.concat(packets)) }))
end

local function one_column()
  return { one = 1 }
end

local spans = tracer("spans", "kperf.SpanOptions", {
  call = { kinds.WORKLOAD .. ":main", "span" },
  from = { "uprobe:" .. HANDLE },
  to = { "uprobe:" .. HANDLE },
  events = { "faults", "columns" },
  fields = { one_column, "columns" },
  results = { one_column, "columns" },
})
spans.base.call = HANDLE

local block = tracer("block", "kperf.TraceOptions", {})
-- The workload causes no block I/O. spec/waits has a disk, and these options are those of all tracers.
block.tries.min_dur, block.tries.paused, block.tries.keep = false, false, false

local function aggregation(options)
  local counts = bpf.stats({ "call" }, options)
  bpf.on("rawtp:sys_enter", function(e)
    counts:add(e.arg2, 1)
  end, { target = options.target })
  return counts
end

local function stream(options)
  local rows = bpf.stream({ "call" }, options)
  bpf.on("rawtp:sys_enter", function(e)
    rows:emit(e.arg2)
  end, { target = options.target })
  return rows
end

local scripted = kperf.register_source("numbers", {
  columns = { "n" },
  options = { count = check.integer(0) },
  open = function(options, feed)
    for n = 1, options.count or 30 do
      feed:emit({ n = n, time = kperf.now() - (31 - n) * 1e6 })
    end
  end,
})

local SOURCES = {
  {
    name = "a source in Lua",
    open = scripted,
    class = "kperf.SourceOptions",
    more = { "count" },
    base = {},
    tries = with_common({ count = { 0, "any" } }),
  },
  {
    name = "an aggregation",
    open = aggregation,
    class = "kperf.bpf.AggregationOptions",
    base = {},
    tries = with_common({
      every = { "1s", "interval" },
      keep = { "20ms", "interval" },
      unit = { "bytes", "units" },
      types = { { call = "code" }, "derived" },
      max_keys = false, -- these two bound memory too
      ring = false,
    }),
  },
  {
    name = "a stream",
    open = stream,
    class = "kperf.bpf.StreamOptions",
    base = { ring = "1MiB" },
    tries = with_common({
      units = { { call = "bytes" }, "units" },
      types = { { call = "code" }, "derived" },
      ring = { "2MiB", "ring" },
      goroutines = { true, "columns" },
    }),
  },
  block,
  {
    name = "sample",
    open = kperf.sample,
    class = "kperf.SampleOptions",
    base = { event = "page-faults", period = 1, ring = "64KiB" },
    perf = { "-e", "page-faults", "-c", "1" },
    tries = with_common({
      event = { "context-switches", "event" },
      hz = { 10 },
      branch_filter = { "any_call", "columns" },
      backend = { "bpf", "backend" },
      period = { 1000, "dozens" },
      stack = { "fp", "columns" },
      read = { "task-clock", "columns" },
      fields = { "addr", "columns" },
      columns = { "period", "columns" },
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
  tracer("syscalls", "kperf.SyscallOptions", { names = { "reboot", "any" }, decode = { true, "columns" } }),
  tracer("offcpu", "kperf.OffcpuOptions", { kernel_stack = { true, "in_kernel" } }),
  spans,
  goroutines,
  {
    name = "heap",
    open = kperf.trace.heap,
    class = "kperf.HeapOptions",
    base = { period = 1 },
    tries = with_common({
      period = { "1GiB", "any" },
      runtimes = false,
      method = { "uprobes", "method" },
      min_dur = { "100s", "any" },
      stack = { false, "columns" },
      ring = { "64MiB", "ring" },
      keep = { "1ns", "ten" },
    }),
  },
}

local function run(kind, path, changes)
  local options = {
    target = path and kperf.open(path) or kperf.launch({ kind.program and kind.program() or kinds.WORKLOAD }),
  }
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

-- A script must be able to replay its own recording, so a file that neither lists its settings nor
-- shows them in its rows gives a warning.
local function is_excused(name, result)
  if result.said:find(('option "%s" has no effect'):format(name), 1, true) then
    return not result.stats.settings or name == "ring" and result.stats.recording:find("%.data$")
  end
  return name == "keep" and not result.rows:has("time") -- totals end with their recording
    or name == "keep" and #result.rows == 1 and result.rows:has("coverage")
end

local function try_all(kind, path)
  local usual = assert(run(kind, path, {}))
  option_rule.try_all({
    name = kind.name .. " " .. (path or "live"),
    options = support.prefixed(declared(kind.class), kind.more or {}),
    tries = kind.tries,
    attempt = function(name, try)
      local result, err = run(kind, path, { [name] = try[1] })
      return result, err and err.code and err.message or ""
    end,
    differs = function(name, try, result)
      if path and is_excused(name, result) then
        return #usual.rows == #result.rows
      end
      return try[2] and SEEN[try[2]](result) ~= SEEN[try[2]](usual)
    end,
  })
  return usual.rows
end

it("every tracer has its options tried", function()
  local covered = {}
  for _, kind in ipairs(SOURCES) do
    covered[kind.name] = true
  end
  option_rule.covers(covered, check.sorted_keys(kperf.trace))
end)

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

describe("on stored rows", function()
  local function saved(extension, options)
    options.target = kperf.launch({ "sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done" })
    local path, rows = support.scratch() .. "/run" .. extension, kperf.sample(options):collect()
    rows:save(path)
    return path, rows
  end

  it("`stack` gives each sample without one a stack of its own function", function()
    local path, live = saved(".db", { event = "page-faults", period = 1 })
    local rows = kperf.sample({ target = kperf.open(path), stack = true }):collect()
    assert.is_true(#rows == #live and #rows > 0)
    for i = 1, #rows do
      assert.same({ live[i].func }, rows[i].stack:funcs())
    end
  end)

  it("`stack` is an error without addresses", function()
    local path = support.scratch() .. "/run.db"
    kperf.save(path, { files = kperf.table({ { time = 1, dur = 1 } }) })
    support.raises(
      "not_found",
      "does not hold",
      kperf.trace.files,
      { target = kperf.open(path), stack = true }
    )
  end)

  it("settings must be those that a .data file of ours lists", function()
    local path = saved(".data", { event = "page-faults", period = 2, ring = "64KiB" })
    local result = assert(run({ open = kperf.sample, base = { period = 2, ring = "64KiB" } }, path, {}))
    assert.equal("", result.said)
    for name, value in pairs({ period = 1, hz = 99, ring = "1MiB" }) do
      support.raises("usage", "cannot change", kperf.sample, { target = kperf.open(path), [name] = value })
    end
  end)

  it("a clock's rate must be the one that the periods show, if a file lists no settings", function()
    local path, rows = support.scratch() .. "/run.db", kperf.table({ { time = 1, period = 1001001 } })
    require("kperf.internal.table.internal")
      .with_stats(rows, { source = "sample", event = "cpu-clock" })
      :save(path)
    assert.equal("", assert(run({ open = kperf.sample, base = { hz = 999 } }, path, {})).said)
    support.raises("usage", "with hz = 999", kperf.sample, { target = kperf.open(path), hz = 99 })
  end)
end)
