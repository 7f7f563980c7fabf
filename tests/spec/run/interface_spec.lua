-- Pins the public names, options and columns. A release may add to these lists, and never take away.
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local support = require("support")

local EVERY_SOURCE = "target name paused keep memory "
local EVERY_TRACER = "time dur pid tid comm unfinished "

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

local function gives_all(source, names)
  local rows = source:collect("0s")
  for name in names:gmatch("%S+") do
    assert.is_true(rows:has(name), name)
  end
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
    has_all(kperf.trace, "files faults block offcpu syscalls spans")
    has_all(kperf.conditions, "below above drop rise all any")
    has_all(bpf, "on count stats hist per_thread map stream load cast is_target")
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
    has_all(kperf.symbols(support.binary), "resolve address")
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
    for _, kind in ipairs({ "files", "faults", "block", "offcpu" }) do
      takes_all(kperf.trace[kind], EVERY_SOURCE .. "min_dur stack")
    end
    takes_all(kperf.trace.syscalls, EVERY_SOURCE .. "min_dur stack names")
    takes_all(kperf.trace.spans, EVERY_SOURCE .. "call from to events min_dur")
    takes_all(kperf.target, "pid tid cpus cgroup all self children descendants")
    takes_all(kperf.trigger, "watch when hold cooldown edge per limit limit_per_key record before after run")
  end)

  it("gives the columns of samples and counts", function()
    local sampler = kperf.sample({ target = target, stack = true, fields = "addr" })
    local counter = kperf.count({ target = target, events = { "task-clock" }, per = "thread" })
    gives_all(sampler, "time cpu pid tid comm event period ip stack func inline_func module file line")
    gives_all(sampler, "addr data_symbol data_region cache_line")
    gives_all(counter, "time dur coverage pid tid comm task-clock")
  end)

  it("gives the columns of SPE records", function()
    local source = kperf.spe({ target = kperf.open(support.write(support.scratch() .. "/a.spe", "\66\2\1")) })
    gives_all(source, "time cpu pid tid comm ip op addr phys_addr branch_target latency issue_latency")
    gives_all(
      source,
      "translation_latency source source_raw hitm events l1d_miss llc_miss tlb_miss mispredicted"
    )
  end)

  for kind, columns in pairs({
    files = "type syscall fd path size ret errno arg1 arg2 arg3 arg4 stack",
    faults = "type addr size major stack",
    block = "type device block size tier dur_per_4k path stack",
    offcpu = "state waker_tid stack",
    syscalls = "syscall ret errno stack",
  }) do
    it("gives the columns of trace." .. kind, function()
      support.skip_unless(support.is_root, "tracers need root")
      gives_all(kperf.trace[kind]({ target = target, stack = true }), EVERY_TRACER .. columns)
    end)
  end

  it("has its tools", function()
    local tools = " " .. table.concat(require("kperf.run.tools").names(), " ") .. " "
    local names = "profile stat topdown list doctor spe c2c when test files faults block offcpu syscalls slow"
    for name in (names .. " serve show top diff annotate"):gmatch("%S+") do
      assert.matches(" " .. name .. " ", tools, 1, true)
    end
  end)
end)
