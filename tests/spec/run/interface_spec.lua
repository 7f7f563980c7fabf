-- Pins the public names, options and columns. A release may add to these lists, and never take away.
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local EVERY_SOURCE = "target name paused keep memory "
local EVERY_TRACER = "time dur pid tid comm stack unfinished "

local function has_all(object, names)
  for name in names:gmatch("%S+") do
    assert.is_true(object[name] ~= nil, name)
  end
end

-- A known option is refused for its value, and an unknown one for its name.
local function takes_all(open, names)
  for name in names:gmatch("%S+") do
    local _, err = pcall(open, { [name] = coroutine.create(print) })
    assert.is_nil(tostring(err):find("unknown .*option"), name)
  end
  support.raises("usage", "unknown", open, { no_such_option = 1 })
end

-- The same for the options that follow `...` among the arguments.
local function takes_last(call, names, ...)
  local arguments, count = { ... }, select("#", ...) + 1
  takes_all(function(options)
    arguments[count] = options
    return call(unpack(arguments, 1, count))
  end, names)
end

local function has_columns(rows, names)
  for name in names:gmatch("%S+") do
    assert.is_true(rows:has(name), name)
  end
end

local function gives_all(source, names, stats)
  has_columns(source:collect("0s"), names)
  has_all(source:stats(), "rows lost " .. (stats or ""))
end

describe("the interface", function()
  local target
  before_each(function()
    target = kperf.launch({ "true" })
  end)
  after_each(function()
    target:close()
  end)

  it("has its functions", function()
    has_all(kperf, "options wait sleep stop running every task launch target open now wall ns hex version uv")
    has_all(
      kperf,
      "count sample spe trigger table concat diff sql save serve symbols directory warn printable"
    )
    has_all(kperf.trace, "files faults block offcpu syscalls spans heap")
    has_all(kperf.conditions, "below above drop rise all any")
    has_all(bpf, "on count stats hist per_thread map stream load buckets cast is_target")
    has_all(bpf, "pid tid cpu uid cgroup comm now task stack ustack kstack str ustr counter")
  end)

  it("has the methods of its handles", function()
    local rows = kperf.table({ { time = 1 } })
    has_all(rows, "rows names has unit col stats where during group top hist sum sort head tail")
    has_all(rows, "select with join format print save")
    has_all(target, "pid start kill wait close")
    has_all(
      kperf.sample({ target = target }),
      "collect read peek batches start pause stop reset close record stats"
    )
    has_all(kperf.trigger({ watch = rows }), "wait close")
    has_all(kperf.symbols(support.binary), "resolve func data_symbol address close")
    has_all(kperf.task(function() end), "wait close")
    has_all(kperf.target({ self = true }), "pid wait close")
    has_all(kperf.open(storage.saved(rows, "a.db")), "path info names table wall close")
    has_all(
      bpf.on("rawtp:sys_enter", print, { target = kperf.open(storage.saved(rows, "a.db")) }),
      "points start pause close stats explain"
    )
    has_all(bpf.count():stop(), "add collect")
    has_all(bpf.stream():stop(), "emit collect")
    has_all(bpf.per_thread(), "get set take stats close")
    has_all(bpf.map(), "get set take peek read stats close")
    has_all(select(2, pcall(kperf.ns, 1)), "code message cause remedy")
    local timer, server = kperf.every("1h", print), kperf.serve({ port = 0, target = target })
    has_all(timer, "wait close")
    has_all(server, "url port wait close")
    timer:close()
    server:close()
    has_all(kperf.directory(), "devices categories sets counters metrics device category set counter metric")
    has_all(kperf.directory(), "add_counter add_category add_set add_device add_metric")
  end)

  it("offers the right name for a misspelt one, and leaves others nil", function()
    for _, case in ipairs({
      { kperf, "sampel", "sample" },
      { kperf.trace, "file", "files" },
      { kperf.conditions, "bellow", "below" },
      { bpf, "histogram", "hist" },
      { bpf.map({ "key" }), "peak", "peek" },
      { bpf.count():stop(), "colect", "collect" },
      { kperf.symbols(support.binary), "resolv", "resolve" },
      { target, "Wait", "wait" },
      { kperf.directory(), "counter_", "counter" },
    }) do
      support.raises("usage", ('did you mean "%s"'):format(case[3]), function()
        return case[1][case[2]]
      end)
      assert.is_nil(case[1].teleport)
    end
    assert.same({}, { kperf.command, kperf.trace.spe, kperf.trace.sample, kperf.target({ all = true }).pid })
  end)

  it("takes its options", function()
    takes_all(kperf.sample, EVERY_SOURCE .. "event hz period stack read fields symbols ring")
    takes_all(kperf.count, EVERY_SOURCE .. "events metrics per every backend")
    takes_all(kperf.spe, EVERY_SOURCE .. "event loads stores branches min_latency period")
    takes_all(kperf.spe, "physical snapshot ring columns symbols midr")
    for _, open in pairs(kperf.trace) do
      takes_all(open, EVERY_SOURCE .. "min_dur stack symbols ring")
    end
    takes_all(kperf.trace.offcpu, "kernel_stack")
    takes_all(kperf.trace.syscalls, "names")
    takes_all(kperf.trace.spans, "call from to events")
    takes_all(function(options)
      options[1] = "true"
      kperf.launch(options)
    end, "env cwd cpus stdin stdout stderr")
    takes_all(function(option)
      kperf.options({ name = option })
    end, "help type short choices list required position metavar")
    takes_all(
      kperf.serve,
      "sources host port target profile prefix window expire max_series max_duration max_profiles"
    )
    takes_all(kperf.directory, "cpu smt load")
    takes_all(kperf.symbols, "path pid symbols demangle")
    takes_last(kperf.open, "symbols midr", "a.db")
    takes_last(kperf.conditions.below, "clear", "ipc", 1)
    takes_last(kperf.conditions.drop, "over warmup", "ipc", "1%")
    takes_all(kperf.target, "pid tid cpus cgroup all self children descendants")
    takes_all(kperf.trigger, "watch when hold cooldown edge per limit limit_per_key record before after run")
  end)

  it("takes the options of probes, the directory, Tables and the libraries", function()
    takes_last(bpf.on, "target any_task paused unsafe", "rawtp:sys_enter", print)
    for _, kind in ipairs({ "count", "stats", "hist" }) do
      takes_last(bpf[kind], EVERY_SOURCE .. "every unit types max_keys ring symbols", {})
    end
    takes_last(bpf.stream, EVERY_SOURCE .. "types units ring symbols", {})
    takes_last(bpf.map, "types max_keys", {})
    takes_all(bpf.per_thread, "types")
    takes_last(bpf.load, "globals attach target unsafe", "a.bpf.o")

    local directory = kperf.directory({ cpu = "generic" })
    takes_last(
      directory.add_counter,
      "name category read description unit multiplier class interpolation device set cores",
      directory
    )
    takes_last(directory.add_metric, "name events value unit description category parent", directory)
    takes_last(directory.add_category, "name description", directory)
    takes_last(directory.add_device, "name cores", directory)
    takes_last(directory.add_set, "name count", directory)

    local t = kperf.table({ { n = 1 } })
    takes_last(t.top, "weight inclusive", t, "n", 1)
    takes_last(t.hist, "step", t, "n")
    takes_last(t.with, "unit", t, "m", print)
    takes_last(t.join, "keep suffix", t, t, "n")
    takes_last(t.format, "rows width color bar", t)
    takes_last(t.save, "title weight source", t, support.scratch() .. "/a.html")
    takes_last(kperf.diff, "weight level", t, t, "n")

    takes_last(require("kperf.compare").samples, "runs each sample", "a", "b")
    takes_last(require("kperf.top").watch, "every window by inclusive rows each", nil)
    takes_last(require("kperf.spe.sharing").find, "line_size physical readonly window min_latency", t)
    takes_last(require("kperf.annotate").format, "context width color", t)
    takes_all(require("kperf.trace.summary").new, "noun sections")
    takes_all(require("kperf.wall_clock").open, "target hz kernel_stack symbols")
  end)

  it("gives the columns of what is worked out, and the fields of frames and hits", function()
    local t = kperf.sample({ target = target, event = "page-faults", period = 1, stack = true }):collect()
    has_all(t:stats(), "rows bytes unnamed lost event")
    has_all(t[1].stack:frames()[1], "func module inlined kernel ip")
    has_all(t[1].stack, "frames funcs")
    has_columns(t:top("func", 1, { inclusive = true }), "func count weight self percent")
    has_columns(t:hist("period"), "from to count percent")
    has_columns(kperf.diff(t, t), "func a b delta significant")
    local hit
    kperf
      .trigger({
        watch = t,
        record = t,
        limit = 1,
        run = function(given)
          hit = given
        end,
      })
      :wait()
    has_all(hit, "number row since time table before after")
    for ending in ("csv json folded svg html pb.gz pftrace db data"):gmatch("%S+") do
      assert.is_true(support.exists(storage.saved(t:head(1), "a." .. ending)))
    end

    gives_all(
      bpf.hist("key", { every = "1s" }):stop(),
      "time dur key count sum min max mean p50 p90 p99 buckets"
    )
    gives_all(bpf.stream("field"):stop(), "time cpu pid tid comm field")
    local directory = kperf.directory({ cpu = "generic" })
    has_columns(directory:devices(), "uid name cores cpus type")
    has_columns(directory:categories(), "uid name description counters metrics")
    has_columns(directory:sets(), "uid name count")
    has_columns(directory:counters(), "uid name category description unit multiplier class interpolation")
    has_columns(directory:counters(), "device set cores type config available")
    has_columns(directory:metrics(), "uid name category description unit parent events available")
    has_all(directory:metric("ipc"), "uid name description unit category formula events value available")
  end)

  it("gives the columns of samples and counts", function()
    local sampler = kperf.sample({ target = target, stack = true, fields = "addr" })
    local counter = kperf.count({ target = target, events = { "task-clock" }, per = { "thread", "cpu" } })
    gives_all(sampler, "time cpu pid tid comm event period ip stack func inline_func module file line")
    gives_all(
      sampler,
      "addr data_symbol data_region cache_line",
      "event stack lost_to_memory discarded throttled"
    )
    has_all(sampler:stats(), "truncated truncated_deep truncated_unreadable lost_mappings")
    gives_all(counter, "time dur coverage cpu core socket node pid tid comm task-clock")
    has_all(counter:stats(), "backend multiplexed unscheduled skipped uncertain merged")
  end)

  it("gives the columns of SPE records", function()
    local source = kperf.spe({ target = kperf.open(support.write(support.scratch() .. "/a.spe", "\66\2\1")) })
    gives_all(source, "time cpu pid tid comm ip op addr phys_addr branch_target latency issue_latency")
    gives_all(
      source,
      "translation_latency source source_raw hitm events l1d_miss llc_miss tlb_miss mispredicted"
    )
    gives_all(source, "el op_detail op_raw event_names", "truncations damaged bad_bytes unfinished")
  end)

  for kind, columns in pairs({
    files = "type syscall fd path size ret errno arg1 arg2 arg3 arg4",
    faults = "type addr size major path data_symbol data_region",
    block = "type device block size tier dur_per_4k queued errno delayed request path",
    offcpu = "state blocked runqueue waker_pid waker_tid waker_comm",
    syscalls = "syscall ret errno arg1 arg2 arg3 arg4 arg5 arg6",
    spans = "depth",
  }) do
    it("gives the columns of trace." .. kind, function()
      support.skip_unless(support.is_root, "tracers need root")
      local point = kind == "spans" and "rawtp:sys_enter" or nil
      local source = kperf.trace[kind]({ target = target, stack = true, from = point, to = point })
      gives_all(source, EVERY_TRACER .. columns, "lost_to_memory missed lost_stacks lost_mappings truncated")
    end)
  end
end)
