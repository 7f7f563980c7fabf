-- The walk's calls on targets, recordings, sources, triggers, tasks and servers.
local callback = require("walk").callback
local kperf = require("kperf")
local pool = require("walk.pool")
local serving = require("support.serving")
local spe_files = require("support.spe_files")
local support = require("support")
local target = require("walk.targets")

local get, maybe, one_of = pool.get, pool.maybe, pool.one_of

local function nothing() end

local function short()
  return one_of("0s", "1ms", "5ms", "20ms")
end

local function source_options(options)
  return target.options(options, maybe(get("recording"), 0.2))
end

local function condition()
  return maybe(get("condition")) or callback(function()
    return pool.chance(0.5)
  end)
end

local function measure()
  return one_of("dur", "period", callback(os.clock))
end

local function threshold()
  return measure(), 1000, maybe({ clear = 1000 })
end

local function baseline()
  return measure(), "30%", maybe({ over = "10ms", warmup = 1 })
end

local function conditions()
  return condition(), condition()
end

local function is_listening(server)
  return not require("kperf.internal.handle").unwrap(server, "server").closed.is_set
end

local records = {}
for i = 1, 300 do
  records[i] =
    spe_files.record({ pc = 4096 + i % 7, addr = i * 64, latency = i, tid = 7, ticks = i, source = 0 })
end
support.write("a.spe", table.concat(records))

-- A source that is read at a random moment often has no rows.
local faulting = kperf.launch({ support.workload("phases"), "faults:5", stdout = false })
local faults =
  kperf.sample({ target = faulting, event = "page-faults", period = 3, stack = true, fields = "addr" })
faults:collect():head(100):save("samples.db")
faults:collect():head(100):save("samples.data")

return {
  ["walk samples -> table x3"] = function()
    return kperf.open(one_of("samples.db", "samples.data", "a.spe")):table()
  end,
  ["kperf.launch -> process x1.5 tame"] = target.command,
  ["process:start x0.5"] = nothing,
  ["process:kill x0.3"] = function()
    return one_of("TERM", 9, "cont")
  end,
  ["process:wait x0.3"] = nothing,
  ["process:close x0.2"] = nothing,
  ["kperf.target -> target x0.7 tame"] = function()
    local pid = target.running_pid()
    return one_of(
      { pid = pid, descendants = maybe(true) },
      { tid = { pid } },
      { self = true, children = false }
    )
  end,
  ["target:wait x0.2"] = nothing,
  ["target:close x0.3"] = nothing,

  ["kperf.open -> recording x2"] = function()
    return one_of("a.db", "b.db", "a.data", "b.data", "c.db", "c.data", "a.spe", "a.csv", "samples.db"),
      maybe({ symbols = "." })
  end,
  ["recording:info x0.3"] = nothing,
  ["recording:names x0.3"] = nothing,
  ["recording:wall x0.3"] = kperf.now,
  ["recording:table -> table x2"] = function(recording)
    return pool.pick(recording:names())
  end,
  ["recording:close x0.4"] = nothing,

  ["kperf.sample -> source x3 tame"] = function()
    return source_options({
      event = maybe(one_of("cpu-clock", "page-faults", "task-clock:u")),
      hz = 2000,
      stack = one_of(true, true, "fp", false),
      read = maybe("page-faults", 0.1),
      fields = maybe({ "addr" }),
      ring = "256KiB",
    })
  end,
  ["kperf.count -> source x1.5"] = function()
    return source_options({
      events = { "task-clock", maybe(one_of("page-faults", "own", { "cs", "faults" }), 0.6) },
      metrics = maybe({ ("own%dm"):format(math.random(30)) }, 0.1),
      per = maybe(one_of("cpu", "thread", { "process", "cpu" })),
      every = maybe("2ms", 0.6),
      backend = maybe("bpf", 0.05) or "perf",
    })
  end,
  ["kperf.spe -> source x0.5"] = function()
    return target.options(
      { loads = maybe(true), min_latency = maybe(9), columns = maybe({ "ip" }) },
      kperf.open("a.spe")
    )
  end,
  ["source:collect -> table x2"] = function()
    return maybe(short(), 0.8)
  end,
  ["source:read -> table x3"] = nothing,
  ["source:peek -> table x3"] = nothing,
  ["source:batches -> batches"] = function()
    return maybe(one_of("1ms", "5ms"), 0.7)
  end,
  ["batches next -> table x2"] = function(iterator)
    return iterator()
  end,
  ["source:start"] = nothing,
  ["source:pause x0.5"] = nothing,
  ["source:stop x0.3"] = nothing,
  ["source:reset x0.5"] = nothing,
  ["source:close x0.3"] = nothing,
  ["source:stats"] = nothing,
  ["source:record"] = function()
    return one_of("a.db", "c.db", "c.data")
  end,

  ["conditions.above -> condition x0.2"] = threshold,
  ["conditions.below -> condition x0.2"] = threshold,
  ["conditions.rise -> condition x0.2"] = baseline,
  ["conditions.drop -> condition x0.2"] = baseline,
  ["conditions.all -> condition x0.2"] = conditions,
  ["conditions.any -> condition x0.2"] = conditions,
  ["kperf.trigger -> trigger x2"] = function()
    local record = maybe(one_of(get("source"), get("table"), { a = get("source"), b = get("source") }), 0.7)
    return {
      watch = one_of(get("source"), get("source"), get("table")),
      when = condition(),
      hold = maybe(short()),
      cooldown = maybe(short()),
      edge = maybe(true),
      per = maybe("tid", 0.1),
      limit = math.random(5),
      record = record,
      before = record and maybe(short()),
      after = record and maybe(short()),
      run = callback(function(hit)
        pool.put("row", hit.row)
        pool.put("table", type(hit.table) == "userdata" and hit.table or kperf.table({}))
      end),
    }
  end,
  ["trigger:wait x0.4"] = nothing,
  ["trigger:close x0.4"] = nothing,

  ["kperf.every -> timer x0.7"] = function()
    return one_of("1ms", "10ms"), callback(nothing)
  end,
  ["timer:wait x0.3"] = nothing,
  ["timer:close x0.3"] = nothing,
  ["kperf.task -> task"] = function()
    local source = get("source")
    return callback(function()
      return source and source:collect(), kperf.sleep("5ms")
    end)
  end,
  ["task:wait x0.5"] = nothing,
  ["task:close x0.5"] = nothing,
  ["kperf.sleep x0.3"] = short,
  ["kperf.running x0.2"] = nothing,

  ["kperf.serve -> server x0.7 tame"] = function()
    return {
      port = 0,
      sources = maybe({ get("source") }, 0.5),
      target = target.live(),
      window = maybe("10ms"),
      expire = maybe("10ms"),
      max_series = maybe(2),
      max_profiles = maybe(1),
    }
  end,
  ["server request"] = function(server)
    local path = one_of("/metrics", "/debug/pprof/profile?seconds=0.01", "/")
    -- The port of one that is closed may have passed to another program.
    if is_listening(server) then
      serving.connect(server, serving.request(path)):response()
    end
  end,
  ["server:wait x0.1"] = nothing,
  ["server:close x0.2"] = nothing,
}
