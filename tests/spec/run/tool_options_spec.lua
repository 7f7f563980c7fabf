-- Each option of each tool, on live, perf.data and .db input, changes something or is an error.
-- On a recording the output must differ. Two live runs differ anyway, so there the option must show in
-- a way that is named here, or reach a source, whose own options have a spec of their own.
local files = require("support.spe_files")
local kinds = require("support.kinds")
local kperf = require("kperf")
local machines = require("support.machines")
local option_rule = require("support.options")
local perfdata = require("support.perfdata")
local storage = require("support.storage")
local support = require("support")

local JOB = { "--", kinds.WORKLOAD }
local FAULTS = { "-e", "page-faults:u", "-c", "1" }

local SEVERAL_STRETCHES = { "1ms", shows = " lost\n.* lost\n", job = { "--", "sleep", "0.3" } }

-- Writes down the options that the sources, the trigger and the server are opened with.
local SPY = [[
  local kperf, log = require("kperf"), assert(io.open("opened", "w"))
  local function spell(value)
    if type(value) ~= "table" then
      return (type(value) == "function" or type(value) == "userdata") and "" or tostring(value)
    end
    local items = {}
    for key, item in pairs(getmetatable(value) and {} or value) do
      items[#items + 1] = tostring(key) .. "=" .. (key == "target" and "" or spell(item))
    end
    table.sort(items)
    return "{" .. table.concat(items, ",") .. "}"
  end
  local registry = require("kperf.internal.source.registry")
  for owner, names in pairs({ [registry] = { "open" }, [kperf] = { "trigger", "serve" } }) do
    for _, name in ipairs(names) do
      local open = owner[name]
      owner[name] = function(...)
        log:write(spell((select(select("#", ...), ...))), "\n")
        log:flush()
        return open(...)
      end
    end
  end]]

-- A value for each option, and a pattern that live output has with it and lacks without, or the reverse.
local TRIES = {
  event = { "cpu-clock" },
  hz = { "10" },
  period = { "7" },
  stack = { "fp" },
  symbols = { "@empty" },
  only = { "comm=nobody", shows = "^0 " },
  by = { "tid", shows = "\n *tid " },
  inclusive = { shows = "\nmain " },
  top = { "1", fewer_lines = true },
  interval = { "1ms" },
  output = { "saved.db" },
  source = {},
  derived = {},
  min_dur = { "100s" },
  ring = { "2MiB" },
  list = { shows = "Durations" },
  no_stack = {},
  no_runtimes = {},
  goroutines = {},
  go_program = { "absent" },
  min_latency = { "20" },
  physical = {},
  heap = {},
  heap_period = { "4KiB" },
  midr = { "not a number" },
}

local function spe_recording()
  local packets = {}
  for i = 1, 30 do
    local op, addr = ({ 0x100, 0x101, 0x201 })[i % 3 + 1], 0x10000 + i % 5 * 48
    packets[i] =
      files.record({ op = op, pc = 0x20 + i, addr = addr, latency = i, tid = i % 2 + 1, ticks = i })
  end
  for tid = 1, 2 do
    table.insert(
      packets,
      files.record({ op = 0x100, addr = 0x20000, latency = 1, tid = tid, ticks = 30 + tid })
    )
  end
  local names = { files.comm({ tid = 1 }, "one"), files.comm({ pid = 1, tid = 2 }, "two") }
  return perfdata.saved(files.file({ names[1], names[2], files.data({}, table.concat(packets)) }))
end

local function tracer(tries, job)
  tries.interval = SEVERAL_STRETCHES
  return { live = {}, recorded = { "run.db" }, tries = tries, job = job }
end

-- `live` has the options of the usual live run, and `recorded` the files that it saves for -i. `made` gives
-- a recording for a tool that this machine cannot run, and `alone` the arguments of one without a target.
-- A try of `false` is of an option whose effect cannot show on this input, and has a spec elsewhere.
local TOOLS = {
  profile = { live = FAULTS, recorded = { "run.db", "run.data" }, tries = { wall = {}, backend = { "bpf" } } },
  top = {
    live = FAULTS,
    recorded = { "run.db", "run.data" },
    tries = { interval = SEVERAL_STRETCHES, window = { "1h", shows = "last 1h" } },
  },
  annotate = {
    live = FAULTS,
    words = { "handle" },
    recorded = { "run.db", "run.data" },
    tries = {
      module = { "absent.so" },
      show = { "lines", fewer_lines = true },
      context = { "0", fewer_lines = true },
      all = { more_lines = true },
      spe = {},
      symbols = false,
      weight = { "absent" },
    },
  },
  stat = {
    live = { "-e", "faults,task-clock" },
    recorded = { "run.db" },
    tries = {
      event = { "cs" },
      metrics = { "page_fault_rate" },
      load = { "absent.json" },
      per = { "thread" },
      ["repeat"] = { "2", shows = "Means of" },
      backend = { "bpf" },
      csv = { shows = "value,unit" },
      separator = { ";", shows = "value;unit" },
      json = { shows = '"value":' },
      per_cpu = {},
      per_core = {},
      per_cluster = {},
      per_socket = {},
      per_node = {},
      per_thread = {},
      per_process = {},
      per_cgroup = {},
    },
  },
  files = tracer({}),
  faults = tracer({}),
  heap = {
    live = { "-c", "1" },
    job = { "--", support.workload("allocs"), "spike" },
    recorded = { "run.db" },
    tries = {
      only = { "comm=nobody", shows = "Allocated +0 B" },
      leaks = { shows = "never freed, from" },
      method = { "uprobes" },
    },
  },
  syscalls = tracer({ names = { "reboot" } }),
  offcpu = tracer({ kernel_stack = {} }, { "--", "sh", "-c", "sleep 0.01; sleep 0.01" }),
  execs = tracer({}, { "--", "sh", "-c", "/bin/true; /bin/false; sleep 0.01; sleep 0.01; exit 0" }),
  sched = tracer(
    { by = { "migrations", shows = "\n *migrations " } },
    { "--", "sh", "-c", "for i in 1 2 3 4; do sleep 0.01 & done; wait" }
  ),
  tcp = {
    made = function()
      local rows = {}
      for i = 1, 3 do
        rows[i] = {
          time = i,
          type = "connection",
          cause = "",
          comm = "curl",
          role = "client",
          peer_ip = "127.0.0.1",
          errno = "ECONNRESET",
          unfinished = false,
        }
        for name in ("dur pid local_port peer_port connect sent received rtt retransmits"):gmatch("%S+") do
          rows[i][name] = i
        end
      end
      return storage.database({ tcp = kperf.table(rows) })
    end,
    tries = { by = { "peer_ip" }, stall = false }, -- it needs a live connection that stalls
  },
  locks = {
    made = function()
      local rows = {}
      for i = 1, 3 do
        rows[i] = { time = i * 1e7, dur = i, pid = i, tid = i, comm = "db", type = "mutex", addr = i }
        rows[i].lock, rows[i].holder_tid, rows[i].holder_comm = "table.lock", 9, "db"
        rows[i].stack, rows[i].holder_stack = kperf.stack({ "get", "main" }), kperf.stack({ "put", "main" })
      end
      local facts = { settings = "kernel=default min_dur=default stack=true symbols=default" }
      return storage.database({
        locks = require("kperf.internal.table.internal").with_stats(kperf.table(rows), facts),
      })
    end,
    tries = { kernel = {} },
  },
  slow = {
    live = { kinds.WORKLOAD .. ":handle" },
    words = { "--over", "1ns" },
    recorded = { "run.db" },
    tries = {
      spe = {},
      from = { "uprobe::main" },
      to = { "uprobe::main" },
      field = { "first=e.arg1" },
      result = { "last=e.ret" },
      by = { "tid", shows = "By tid" },
      over = { "1h", shows = "\n0 slow" },
    },
  },
  when = {
    live = {},
    words = { "faults > 0" },
    tries = {
      call = { "absent" },
      from = { "uprobe::main" },
      to = { "uprobe::main" },
      field = { "first=e.arg1" },
      result = { "last=e.ret" },
      every = { "5ms" },
      hold = { "5ms" },
      cooldown = { "5ms" },
      again = {},
      load = { "absent.json" },
      per = { "thread" },
      limit = { "1" },
      record = { "offcpu" },
      before = { "0s" },
      after = { "5ms" },
      memory = { "32MiB" },
      files = { "0" },
      top = false,
    },
  },
  serve = {
    live = { "--port", "0" },
    tries = {
      metrics = { "page_fault_rate" },
      per = { "thread" },
      load = { "absent.lua" },
      host = { "not an address" },
      port = { "-1" },
      window = { "1s" },
      max_duration = { "1s" },
      max_profiles = { "1" },
      max_series = { "1" },
    },
  },
  spe = {
    made = spe_recording,
    tries = { event = { "arm_spe/store_filter=1/" }, loads = {}, stores = {}, branches = {} },
  },
  branches = {
    made = function()
      local branches = require("support.branches")
      return branches.recording(branches.step(support.workload("branchy")))
    end,
    tries = { branch_filter = { "any_call" }, spe = {}, binary = { "branchy" }, symbols = false },
  },
  c2c = {
    made = spe_recording,
    tries = {
      event = { "arm_spe/min_latency=20/" },
      line_size = { "128" },
      readonly = {},
      window = { "1ns" },
    },
  },
  block = {
    made = function()
      local rows = {}
      for i = 1, 3 do
        rows[i] =
          { time = i * 1e7, dur = i, pid = i, tid = i, comm = "dd", device = "sd" .. i, type = "read" }
        rows[i].size, rows[i].queued, rows[i].stack = 512, 0, kperf.stack({ "read", "main" })
      end
      return storage.database({ block = kperf.table(rows) })
    end,
    tries = {},
  },
  diff = {
    alone = function()
      local paths = { support.scratch() .. "/a.db", support.scratch() .. "/b.db" }
      for i, program in ipairs({ kinds.WORKLOAD, support.workload("call_shapes") }) do
        support.output(
          support.prefixed({ support.binary, "profile", unpack(FAULTS) }, { "-o", paths[i], "--", program })
        )
      end
      return paths
    end,
    tries = { ["repeat"] = { "2" }, each = { "1s" }, weight = { "time" } },
  },
  list = {
    alone = function()
      return { "cycles", "-u" }
    end,
    tries = {
      kind = { "metric" },
      cpu = { "skylake" },
      load = { "absent.json" },
      unavailable = false,
      verbose = {},
    },
  },
  show = {
    alone = function()
      return { "stat" }
    end,
    tries = {},
  },
  doctor = {
    alone = function()
      return {}
    end,
    tries = { json = {}, only = { "name=sampling" }, verify = {} },
  },
  topdown = {
    made = function()
      local path = support.scratch() .. "/counts.db"
      local counts = {
        time = 1,
        dur = 1,
        frontend_bound = 0.1,
        frontend_mem_bound = 0.1,
        backend_bound = 0.7,
        backend_mem_bound = 0.8,
      }
      machines.enter(machines.CPUS["neoverse-v3"])
      kperf.save(path, { count = kperf.table({ counts }) })
      machines.leave()
      return path
    end,
    tries = { level = { "1" }, tree = {}, load = { "absent.json" } },
  },
}

local function run(name, words, spy)
  local command = { support.binary, name, unpack(words) }
  command.cwd = support.scratch()
  local result = support.run(
    spy and support.prefixed({ support.binary, "-l", spy }, { cwd = command.cwd, name, unpack(words) })
      or command
  )
  result.files = table.concat(support.list(command.cwd), " "):gsub("%S+%-wal", ""):gsub("%S+%-shm", "")
  result.opened = spy and support.read(command.cwd .. "/opened")
  result.lines = select(2, result.stdout:gsub("\n", ""))
  return result
end

local function joined(...)
  local all = {}
  for _, list in ipairs({ ... }) do
    for _, word in ipairs(list) do
      table.insert(all, word == "@empty" and support.scratch() or word)
    end
  end
  return all
end

local function differs(try, usual, result, is_live)
  if result.files ~= usual.files or result.opened ~= usual.opened then
    return true
  elseif not is_live then
    return result.stdout ~= usual.stdout
  end
  return try.shows and not result.stdout:find(try.shows) ~= not usual.stdout:find(try.shows)
    or try.fewer_lines and result.lines < usual.lines
    or try.more_lines and result.lines > usual.lines
end

-- `base` less `flag` and its value, since an option can be given only once.
local function without(base, flag, short)
  local kept, skip = {}, false
  for _, word in ipairs(base) do
    kept[#kept + 1] = not (skip or word == flag or word == short) and word or nil
    skip = word == flag or word == short
  end
  return kept
end

local function try_all(name, tool, base, input)
  local spy = input[1] == "--" and support.write(support.scratch() .. "/spy.lua", SPY) or nil
  local usual, options, shorts = run(name, joined(base, input), spy), {}, {}
  assert.equal(0, usual.status, usual.stderr)
  local help = support.output({ support.binary, name, "--help" }):match("\nOptions:(.-)\n\n") or ""
  for short, long in help:gmatch("\n   (%-?%a?),? ?%-%-([%w-]+)") do
    local key = long:gsub("%-", "_")
    -- Finding a moved program by --symbols has its own spec, below.
    if key ~= "help" and not (key == "symbols" and (input[2] or ""):find("%.data$")) then
      options[#options + 1], shorts[key] = key, short
    end
  end
  option_rule.try_all({
    name = name .. " " .. table.concat(input, " "),
    options = options,
    tries = setmetatable(tool.tries, { __index = TRIES }),
    attempt = function(key, try)
      local flag = "--" .. key:gsub("_", "-")
      local words = joined(without(base, flag, shorts[key]), { flag, try[1] }, spy and try.job or input)
      local result = run(name, words, spy)
      assert.is_true(result.status <= 2, flag)
      return result.status == 0 and result or nil, result.stderr:match("kperf%-lua: .*") or ""
    end,
    differs = function(_, try, result)
      return differs(try, usual, result, spy)
    end,
  })
end

it("every tool has its options tried", function()
  -- The options of `test` are busted's.
  option_rule.covers(setmetatable({ test = false }, { __index = TOOLS }), kperf.tool.names())
end)

for name, tool in pairs(TOOLS) do
  it(("each option of %s changes something or is an error"):format(name), function()
    support.skip_unless(support.is_root or not tool.live, "BPF and the kernel's events need root")
    local words, directory = tool.words or {}, support.scratch()
    if tool.live then
      try_all(name, tool, joined(words, tool.live), tool.job or JOB)
    end
    if tool.alone then
      try_all(name, tool, tool.alone(), {})
    end
    local inputs = { tool.made and tool.made() }
    for _, file in ipairs(tool.recorded or {}) do
      table.insert(inputs, directory .. "/" .. file)
      assert.equal(0, run(name, joined(words, tool.live, { "-o", inputs[#inputs] }, tool.job or JOB)).status)
    end
    for _, path in ipairs(inputs) do
      try_all(name, tool, words, { "-i", path })
    end
  end)
end

describe("a tool", function()
  local shapes = support.workload("call_shapes")
  -- Without privilege stacks are copied, and a burst of copies overflows what may be locked.
  local every_fault = joined(FAULTS, support.is_root and {} or { "--stack", "fp" })

  it("finds a recording's program in --symbols", function()
    local directory, path = support.scratch(), support.scratch() .. "/run.data"
    local program = support.scratch() .. "/moved"
    assert(kperf.uv.fs_copyfile(shapes, program))
    assert.equal(0, run("profile", joined(FAULTS, { "-o", path, "--", program })).status)
    assert(kperf.uv.fs_rename(program, directory .. "/moved"))
    assert.not_matches("\nleaf ", run("profile", { "-i", path }).stdout)
    for _, name in ipairs({ "profile", "top", "annotate" }) do
      assert.matches("%f[%w]leaf%f[%W]", run(name, { "-i", path, "--symbols", directory }).stdout)
    end
  end)

  it("shows only the rows that --only names, and saves them all", function()
    local path = support.scratch() .. "/run.db"
    local live = run("profile", joined(every_fault, { "--only", "stack=recurs*", "-o", path, "--", shapes }))
    local all = kperf.open(path):table()
    local under = #all:where({ stack = { contains = "recurse" } })
    assert.is_true(under >= 600 and under < #all)
    assert.matches("^" .. under .. " samples", live.stdout)
    assert.matches(
      "^" .. under .. " samples",
      run("top", { "--only", "stack=recurse", "-w", "1h", "-i", path }).stdout
    )
    local job = { "--", "sh", "-c", '/bin/true; "$0"; exit', shapes }
    local counted = run("stat", joined({ "-e", "faults", "--csv", "--only", "comm=true" }, job)).stdout
    assert.matches("^pid,tid,comm,[^\n]*\n%d+,%d+,true,[^\n]*\n$", counted)
    local test = { "faults > 0", "--record", "none", "--only" }
    assert.matches("^hit 1 [^\n]* comm true,", run("when", joined(test, { "comm=true" }, job)).stdout)
    assert.equal("0 hits\n", run("when", joined(test, { "comm=nobody" }, job)).stdout)
  end)

  it("ranks each event of a recording apart", function()
    support.need("perf")
    local path = support.scratch() .. "/two.data"
    support.output({
      "perf",
      "record",
      "-qN",
      "-e",
      "page-faults:u,minor-faults:u",
      "-c",
      "1",
      "-o",
      path,
      shapes,
    })
    local text = run("profile", { "-n", "1", "-i", path }).stdout
    assert.matches("^%d+ samples of %l+%-faults:u and %l+%-faults:u, ", text)
    assert.equal(2, select(2, text:gsub("%-faults:u\nfunc[^\n]*\nleaf ", "")))
  end)

  it("saves its files though nobody reads its output, or that cannot be written", function()
    for _, ending in ipairs({ "| true", ">/dev/full" }) do
      for _, name in ipairs({ "profile", "top", "annotate" }) do
        local path = support.scratch() .. "/run.folded"
        local event = name == "annotate" and FAULTS or every_fault
        local words = joined({ support.binary, name }, event, { "-o", path, "--", shapes })
        support.run(joined({ "sh", "-c", '"$@" ' .. ending, "sh" }, words))
        assert.matches("leaf 60%d\n", support.read(path))
      end
    end
  end)

  it("saves the other files and prints its results if one cannot be saved", function()
    local gone, path = support.scratch(), support.scratch() .. "/run.csv"
    local job = { "--", "sh", "-c", 'rm -r "$0"', gone }
    local result = run("stat", joined({ "-e", "faults", "-o", gone .. "/run.csv", "-o", path }, job))
    assert.same({ 1, true }, { result.status, support.exists(path) })
    assert.matches("%d +faults", result.stdout)
    assert.matches(gone, result.stderr, 1, true)
  end)

  it("says what to do about a misplaced -l, and a comparison in --only", function()
    assert.matches("put %-l before", run("profile", { "-l", "mine" }).stderr)
    assert.matches("only test for equality", run("profile", joined({ "--only", "comm!=sh" }, JOB)).stderr)
  end)

  it("offers only a near miss", function()
    assert.matches("did you mean %-%-only%?", run("profile", { "--olny", "x" }).stderr)
    assert.not_matches("did you mean", run("show", { "stat", "--only", "x" }).stderr)
    assert.not_matches("did you mean", run("profile", joined({ "--by", "depth" }, JOB)).stderr)
    assert.not_matches("did you mean", run("stat", joined({ "-e", "xyzzy" }, JOB)).stderr)
  end)
end)
