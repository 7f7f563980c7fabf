local kperf = require("kperf")
local perfdata = require("support.perfdata")
local sampling = require("support.sampling")
local support = require("support")

local function load(name, options)
  return perfdata.load(support.data("perfdata/" .. name .. ".data"), options)
end

-- A perf.data holds no symbols, so stacks are compared by their addresses.
local function values(rows, column)
  if column ~= "stack" and column ~= "branches" then
    return perfdata.texts(rows, { column })
  end
  local stacks = {}
  for row in rows:rows() do
    local frames = {}
    for i, frame in ipairs(row[column] and row[column]:frames() or {}) do
      frames[i] = frame.module .. ":" .. tostring(frame.ip)
    end
    table.insert(stacks, table.concat(frames, ";"))
  end
  return stacks
end

describe("a published perf.data", function()
  it("has its expected samples and periods, and has them again once saved", function()
    local files = 0
    for line in io.lines(support.data("perfdata/expected.tsv")) do
      local name, count, periods = line:match("^(%S+)%.data\t(%d+)\t(%d+)")
      if name then
        local rows = load(name)
        assert.same({ name, tonumber(count), tonumber(periods) }, { name, #rows, rows:sum("period") })
        local copy, some = support.scratch() .. "/copy.data", rows:head(1500)
        local columns = { "time", "cpu", "pid", "tid", "comm", "event", "period", "ip", "module" }
        some:save(copy)
        assert.same(perfdata.texts(some, columns), perfdata.texts(perfdata.load(copy), columns), name)
        files = files + 1
      end
    end
    assert.is_true(files >= 30)
  end)

  it("has every column again once saved, in either format", function()
    for line in io.lines(support.data("perfdata/expected.tsv")) do
      local name = line:match("^(%S+)%.data\t[1-9]")
      local rows = name and load(name):head(100)
      for _, extension in ipairs(name and { ".data", ".db" } or {}) do
        local copy = support.scratch() .. "/copy" .. extension
        rows:save(copy)
        local saved = extension == ".db" and kperf.open(copy):table() or perfdata.load(copy)
        for _, column in ipairs(rows:names()) do
          local expected = values(rows, column)
          if saved:has(column) or table.concat(expected) ~= ("nil"):rep(#rows) then
            assert.same(expected, values(saved, column), name .. extension .. ": " .. column)
          end
        end
      end
    end
  end)

  it("shows perf the same branches and weights once saved", function()
    for name, fields in pairs({
      ["quipper-branch-4.14"] = "brstack",
      ["quipper-branch_stack_spec"] = "brstack",
      ["quipper-weight_struct"] = "weight,ins_lat",
    }) do
      local path, copy = support.data("perfdata/" .. name .. ".data"), support.scratch() .. "/copy.data"
      load(name):save(copy)
      local expected = perfdata.script(path, fields, "-f")
      assert.matches("[1-9]", table.concat(expected))
      assert.same(expected, perfdata.script(copy, fields, "-f"), name)
    end
  end)

  it("has the threads, times, addresses and modules that perf finds", function()
    for _, name in ipairs({ "remmap-3.2", "callgraph-3.8", "armv7-3.4", "piped.no_attr_ids-4.14" }) do
      local theirs, ours = {}, {}
      local path = support.data("perfdata/quipper-" .. name .. ".data")
      -- Later perfs forget a thread's name at its exit record, which its last samples follow.
      local names = {}
      for _, line in ipairs(perfdata.script(path, "comm,tid", "--show-task-events", "-f")) do
        local comm, tid = line:match("^([^:].*) (%d+) PERF_RECORD_EXIT")
        names[tid or ""] = comm
      end
      for i, line in ipairs(perfdata.script(path, "comm,tid,time,ip,dso", "--ns", "-G", "-f")) do
        local start, dso = line:match("^(.*) %((.*)%)$")
        dso = dso:match("[^/]*$"):gsub("^(.*)%.ko$", "[%1]"):gsub("kernel.kallsyms", "kernel")
        theirs[i] = start:gsub("^:(%d+)", names)
          .. " "
          .. dso:gsub("^perf%-%d+%.map$", "[anon]"):gsub("-", "_")
      end
      for row in load("quipper-" .. name):rows() do
        local time = ("%d.%09d"):format(math.floor(row.time / 1e9), row.time % 1e9)
        local comm, ip = row.comm or ":" .. row.tid, require("kperf").hex(row.ip):sub(3)
        table.insert(ours, ("%s %d %s: %s %s"):format(comm, row.tid, time, ip, (row.module:gsub("-", "_"))))
      end
      assert.same(theirs, ours, name)
    end
  end)

  it("gives the rows of one event when asked", function()
    local all = sampling.counts(load("quipper-lost_samples-4.4"), "event")
    local cycles = load("quipper-lost_samples-4.4", { event = "cpu-cycles" })
    assert.same({ ["cycles:pp"] = all["cycles:pp"] }, sampling.counts(cycles, "event"))
    assert.equal(7, #load("quipper-hybrid_topology", { event = "cycles" }))
    support.raises(
      "not_found",
      'did you mean "cycles:pp"',
      load,
      "quipper-lost_samples-4.4",
      { event = "cycles:k" }
    )
  end)

  it("has a column for each member of a group that was read", function()
    local rows = load("simpleperf-perf_with_add_counter")
    assert.same({ 2034455, 2048526 }, { rows:sum("cpu-cycles"), rows:sum("instructions") })
    local member = load("simpleperf-perf_with_add_counter", { event = "instructions" })
    assert.same({ 12, 2048526, "instructions" }, { #member, member:sum("period"), member[1].event })
  end)

  it("has the branches that perf finds", function()
    local path = support.data("perfdata/quipper-branch-4.14.data")
    local rows = load("quipper-branch-4.14")
    local from, to = perfdata.script(path, "tid,brstack")[#rows]:match("(0x%x+)/(0x%x+)")
    local frames, hex = rows[#rows].branches:frames(), require("kperf").hex
    assert.same({ to, from }, { hex(frames[1].ip), hex(frames[2].ip) })
  end)

  it("has memory samples in the columns of SPE", function()
    local path, rows = support.data("perfdata/quipper-weight_struct.data"), load("quipper-weight_struct")
    local SOURCES = { L1 = "l1", ["LFB/MAB"] = "l1", LFB = "l1", L2 = "l2", L3 = "llc", Local = "dram" }
    local lines = perfdata.script(path, "addr,data_src,weight", "-f")
    assert.equal(#rows, #lines)
    for i, line in ipairs(lines) do
      local row = rows[i]
      assert.equal("0x" .. line:match("^%x+"), require("kperf").hex(row.addr))
      assert.equal(tonumber(line:match("(%d+)$")), row.latency)
      assert.equal("load", row.op)
      assert.equal(line:find("HitM") and "peer" or SOURCES[line:match("LVL (%S+)")], row.source, line)
      assert.equal(line:find("HitM") ~= nil, row.hitm)
    end
  end)

  it("has its tracepoints' fields as its makers decode them", function()
    local theirs = {}
    for line in io.lines(support.data("perfdata/mstp-perf.upstream.json")) do
      local name, pid = line:match('"next_comm":"(.-)","next_pid":"(.-)"')
      theirs[#theirs + 1] = name and name .. " " .. tonumber(pid)
    end
    local rows = load("mstp-perf"):where({ event = "sched:sched_switch" })
    assert.is_true(#theirs > 100)
    -- Theirs are in the order of the file.
    local ours = perfdata.texts(rows, { "next_comm", "next_pid" })
    table.sort(theirs)
    table.sort(ours)
    assert.same(theirs, ours)
  end)

  it("is named by the symbols that simpleperf and hiperf store", function()
    assert.is_true(sampling.counts(load("hiperf-fp.uncompress"), "func")._raw_spin_unlock_irqrestore > 0)
    local stacks = table.concat(perfdata.texts(load("simpleperf-perf_with_add_counter"), { "stack" }), ";")
    assert.matches("setlocale", stacks)
    local android =
      table.concat(perfdata.texts(load("simpleperf-perf_with_callchain_record"), { "stack" }), ";")
    assert.matches("do_page_fault;do_mem_abort", android)
    assert.matches("soinfo::gnu_lookup", android)
  end)

  it("tells of its machine", function()
    local _, info = load("lpd-sleep.compressed")
    assert.same({ "aarch64", "6.5.0-1024-aws", "file" }, { info.arch, info.kernel, info.form })
    assert.matches("perf record", info.command)
    assert.same({ "cycles:P", 4000 }, { info.events[1].name, info.events[1].hz })
  end)
end)
