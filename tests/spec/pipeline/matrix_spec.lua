-- Every verb, format and tool over every source, live and replayed.
local files = require("support.spe_files")
local kinds = require("support.kinds")
local kperf = require("kperf")
local machines = require("support.machines")
local perfdata = require("support.perfdata")
local serving = require("support.serving")
local support = require("support")

local CAUSES = support.workload("causes")

local open_scripted = kperf.register_source("ticks", {
  columns = { "stack" },
  open = function(_, feed)
    return {
      poll = function()
        feed:emit({ stack = kperf.stack({ "tick", "main" }) })
      end,
    }
  end,
})

local function by_target(open)
  return function(target)
    return open({ target = target })
  end
end

-- SPE is live only in the guest, in spec/spe.
local function spe_recording()
  local packets = {}
  for i = 1, 5 do
    packets[i] = files.record({ op = 0x100, pc = 0x20, addr = 0x10000, latency = i, tid = 1, ticks = i })
  end
  return perfdata.saved(files.file({ files.comm({ tid = 1 }, "one"), files.data({}, table.concat(packets)) }))
end

local function branch_recording()
  local branches = require("support.branches")
  return branches.recording(branches.step(support.workload("branchy")))
end

-- A source that is written in probes, and the cause that gives it rows.
local function of_probes(name, ...)
  local open = by_target(require("kperf.trace." .. name).open)
  return { name = name, open = open, bpf = true, command = { CAUSES, ... } }
end

local SOURCES = {
  of_probes("locks", "lock", "1"),
  of_probes("tcp", "nodelay", "1"),
  of_probes("sched", "lock", "1"),
  of_probes("execs", "spin", "1"),
  { name = "samples with branches", open = by_target(kperf.sample), recorded = branch_recording },
  { name = "a source in Lua", open = by_target(open_scripted) },
  { name = "SPE", open = by_target(kperf.spe), recorded = spe_recording },
  unpack(kinds.ALL),
}

local function count_lines(path)
  return select(2, support.read(path):gsub("\n", ""))
end

-- What a format `needs` of the rows, and how to count those of a file, if that can be done here.
local FORMATS = {
  [".csv"] = {
    rows = function(path)
      return count_lines(path) - 1
    end,
  },
  [".json"] = {
    rows = function(path)
      return #require("cjson").decode(support.read(path))
    end,
  },
  [".db"] = {
    rows = function(path)
      return #kperf.open(path):table()
    end,
  },
  [".html"] = { starts = "<!" },
  [".svg"] = { needs = { "stack", "ip" }, starts = "<" },
  [".folded"] = { needs = { "stack", "ip" } },
  [".pb.gz"] = { needs = { "stack", "ip" }, starts = "\31\139" },
  [".data"] = { needs = { "stack", "ip" }, starts = "PERFILE2", may_refuse = true },
  [".pftrace"] = { needs = { "time" } },
  [".parquet"] = { starts = "PAR1" },
  [".fdata"] = { needs = { "branches" } },
  [".prof"] = { needs = { "branches" } },
}

-- A CPU whose top-down tree is of the kernel's own events.
local function with_own_tree()
  local package = support.scratch()
  machines.write(
    package,
    "kperf/cpus/own.lua",
    [[return {
      matches = { vendor = "Own" }, events = { misses = "page-faults" },
      categories = { { name = "cpu:topdown", { "half", "misses / (2 * misses)", "share", "Always a half" } } },
    }]]
  )
  return { KPERF_PATH = package, KPERF_SYSROOT = machines.build(machines.x86("Own", 1, 1)) }
end

-- The stored names that each tool reads. It must refuse all others, and say what the file holds.
local TOOLS = {
  { "profile", reads = "sample spe" },
  { "top", reads = "sample spe" },
  { "spe", reads = "spe" },
  { "c2c", reads = "spe" },
  { "branches", reads = "sample spe", but = "samples" },
  { "stat", reads = "count", but = "an aggregation" },
  { "files", reads = "files" },
  { "faults", reads = "faults" },
  { "block", reads = "block" },
  { "offcpu", reads = "offcpu" },
  { "syscalls", reads = "syscalls" },
  { "heap", reads = "heap" },
  { "locks", reads = "locks" },
  { "tcp", reads = "tcp" },
  { "sched", reads = "sched" },
  { "execs", reads = "execs" },
  { "annotate", reads = "sample spe" },
  { "diff", reads = "sample spe heap", compares = true },
  { "slow", reads = "" }, -- it needs spans, samples and waits together, as in its own recording
  { "when", "faults >= 0", "--record", "none", reads = "count", only = "counts by thread" },
  { "topdown", reads = "" }, -- none of these counts has a top-down metric
  { "serve", "--port", "0", reads = "" },
}

-- Each tool on a live command: its arguments, and what it prints. Those that need SPE or branch
-- records are live in spec/spe and spec/branches.
local LIVE_TOOLS = {
  { "profile", "-e", "page-faults", "-c", "1", prints = "[1-9]%d* samples" },
  { "top", "-e", "page-faults", "-c", "1", prints = "[1-9]%d* samples" },
  { "annotate", "-e", "page-faults", "-c", "1", prints = "[1-9]%d* samples" },
  { "stat", "-e", "faults", prints = "[1-9][%d,]* +faults" },
  { "files", prints = "[1-9]%d* calls" },
  { "faults", prints = "[1-9]%d* faults" },
  { "block", prints = "%d+ requests" },
  { "offcpu", prints = "[1-9]%d* waits?" },
  { "syscalls", prints = "[1-9]%d* calls" },
  { "heap", "-c", "1", prints = "in [1-9]%d* blocks" },
  { "slow", kinds.WORKLOAD .. ":handle", prints = "slow" },
  { "locks", prints = "[1-9]%d* waits?", command = { CAUSES, "lock", "2" } },
  { "tcp", prints = "2 connections", command = { CAUSES, "nodelay", "1" } },
  { "sched", prints = "[1-9]%d* waits" },
  { "execs", prints = "1 command" },
  { "topdown", prints = "half +50.0%%", env = with_own_tree },
}

local function check_formats(rows)
  local directory = support.scratch()
  for extension, format in pairs(FORMATS) do
    local path, is_fit = directory .. "/rows" .. extension, not format.needs
    for _, column in ipairs(format.needs or {}) do
      is_fit = is_fit or rows:has(column)
    end
    local ok, err = pcall(rows.save, rows, path)
    if not ok then
      assert.is_true(
        not is_fit or format.may_refuse and not rows:has("period"),
        extension .. ": " .. tostring(err)
      )
      assert.same({ "usage", false }, { err.code, support.exists(path) })
    elseif format.rows then
      assert.equal(#rows, format.rows(path), extension)
    elseif format.starts then
      assert.equal(format.starts, support.read(path):sub(1, #format.starts), extension)
    else
      assert.is_true(#support.read(path) > 0 or #rows == 0, extension)
    end
  end
end

-- Each takes all the rows of a source in its own way, and returns how many they were.
local VERBS = {
  function(source)
    return #source:collect()
  end,
  function(source)
    local count = 0
    for rows in source:batches() do
      count = count + #rows
    end
    return count
  end,
  function(source)
    local seen, taken = #source:peek(), #source:read()
    assert.same({ seen, 0 }, { taken, #source:read() })
    return taken
  end,
  function(source)
    local count = #source:pause():start():peek()
    assert.equal(0, #source:reset():stop():read())
    return count
  end,
  function(source)
    return kperf.trigger({ watch = source }):wait() > 0 and source:stats().rows or 0
  end,
}

for _, kind in ipairs(SOURCES) do
  describe(kind.name, function()
    support.skip_rest_unless(support.is_root or not kind.bpf, "BPF needs root")
    local command, path, name, rows = kind.command or { kinds.WORKLOAD }, nil, nil, nil

    setup(function()
      path = support.scratch() .. "/run.db"
      local target = kind.recorded and kperf.open(kind.recorded()) or kperf.launch(command)
      local source = kind.open(target):pause():start():record(path)
      if not kind.recorded then
        source:peek()
      end
      name, rows = source.name, source:collect()
      assert.is_true(#rows > 0 or name == "block")
    end)

    it("is saved in every format, live and replayed", function()
      check_formats(rows)
      check_formats(kind.open(kperf.open(path)):collect())
    end)

    if not kind.recorded then
      it("gives its rows live through every verb", function()
        local target, sources = kperf.launch(command), {}
        for i = 1, #VERBS do
          sources[i] = kind.open(target)
        end
        target:wait()
        for i, verb in ipairs(VERBS) do
          assert.is_true(verb(sources[i]) > 0 or name == "block", "verb " .. i)
          sources[i]:close()
        end
      end)
    end

    it("replays the same rows through every verb", function()
      local stored = kind.open(kperf.open(path)):collect()
      assert.same(rows:names(), stored:names())
      assert.equal(rows:format({ rows = #rows + 1 }), stored:format({ rows = #rows + 1 }))
      for i, verb in ipairs(VERBS) do
        local source = kind.open(kperf.open(path))
        assert.equal(#rows, verb(source), "verb " .. i)
        source:close()
      end
    end)

    it("is read by every tool that makes sense, and refused by the others", function()
      for _, tool in ipairs(TOOLS) do
        local result =
          support.kperf(support.prefixed({ unpack(tool) }, { tool.compares and path or "-i", path }))
        local is_read = (" " .. tool.reads .. " "):find(" " .. name .. " ", 1, true)
        if is_read and tool.but ~= kind.name and (tool.only or kind.name) == kind.name then
          assert.equal(0, result.status, tool[1] .. ": " .. result.stderr)
        else
          assert.is_true(result.status > 0, tool[1])
          assert.matches("^kperf%-lua: [^\n]*\n  %S", result.stderr)
          assert.not_matches("called from", result.stderr)
        end
      end
    end)
  end)
end

for _, tool in ipairs(LIVE_TOOLS) do
  it(tool[1] .. " prints the same live and from its own recording", function()
    support.skip_unless(support.is_root, "BPF and the kernel's events need root")
    local path = support.scratch() .. "/run.db"
    local env = tool.env and tool.env()
    local words = { "-o", path, "--", env = env, unpack(tool.command or { kinds.WORKLOAD }) }
    local live = support.kperf(support.prefixed({ unpack(tool) }, words))
    assert.equal(0, live.status, live.stderr)
    assert.matches(tool.prints, live.stdout)
    local replayed = support.kperf({ tool[1], "-i", path, env = env })
    assert.equal(0, replayed.status, replayed.stderr)
    -- A .db holds no machine code, and `top` also says how long the run was.
    local compared = (tool[1] == "annotate" or tool[1] == "top") and tool.prints or ".*"
    assert.equal(live.stdout:match(compared), replayed.stdout:match(compared))
  end)
end

it("`when` takes the interval of a recording that its default does not fit", function()
  local path = support.scratch() .. "/run.db"
  support.output({ support.binary, "stat", "-e", "faults", "-I", "25ms", "-o", path, "--", kinds.WORKLOAD })
  local words = { "when", "faults > 0", "--record", "none", "-i", path }
  assert.matches("^hit 1 ", support.kperf(words).stdout)
  assert.matches(
    "cannot be shown every 10ms",
    support.kperf(support.prefixed(words, { "--every", "10ms" })).stderr
  )
end)

it("diff prints the same of two commands as of their recordings", function()
  local sampling, paths = { "-e", "page-faults:u", "-c", "1", "--only", "func=handle" }, {}
  for i = 1, 2 do
    paths[i] = support.scratch() .. "/run.db"
    support.kperf(support.prefixed({ "profile", unpack(sampling) }, { "-o", paths[i], "--", kinds.WORKLOAD }))
  end
  local row = "\nhandle +100.0%% +100.0%%[^\n]*"
  local live = support.kperf({ "diff", kinds.WORKLOAD, kinds.WORKLOAD, unpack(sampling) })
  assert.matches(row, live.stdout, live.stderr)
  assert.equal(
    live.stdout:match(row),
    support.kperf({ "diff", "--only", "func=handle", unpack(paths) }).stdout:match(row)
  )
end)

it("`when` saves live what profile then reads", function()
  local path = support.scratch() .. "/hit.data"
  local job = { support.workload("shares"), "600000" }
  local words =
    { "when", "task-clock > 0", "--hold", "100ms", "--after", "100ms", "--limit", "1", "-o", path, "--" }
  local live = support.kperf(support.prefixed(words, job))
  assert.matches("^[^\n]*\n?hit 1 ", live.stdout, live.stderr)
  assert.matches("sixty", support.kperf({ "profile", "-i", live.stdout:match("saved (%S+)") }).stdout)
end)

it("serve gives a live command's counts, and a profile that has its functions", function()
  local tool =
    support.spawn({ support.binary, "serve", "--port", "0", "--", support.workload("shares"), "600000" })
  local server = { port = tonumber(tool:expect("serving http://127.0.0.1:(%d+)\n")) }
  tool:expect("ready")
  local values = serving.scrape(server)
  local _, profile = serving.get(server, "/debug/pprof/profile?seconds=0.2")
  tool:close()
  assert.is_true(values.kperf_task_clock_seconds_total > 0)
  assert.matches(
    "sixty",
    support.output({ "gzip", "-d", stdin = support.write(support.scratch() .. "/p", profile) })
  )
end)

it("has every bundled tool", function()
  local known = { doctor = true, list = true, show = true, test = true } -- these take no rows
  for _, tool in ipairs(TOOLS) do
    known[tool[1]] = true
  end
  for _, file in ipairs(support.list(support.root .. "/lua/kperf/tools")) do
    assert.is_true(known[file:match("^[^.]*")], file)
  end
end)
