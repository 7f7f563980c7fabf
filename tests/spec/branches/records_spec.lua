local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local u64 = perfdata.u64

describe("t:branches", function()
  for _, name in ipairs({
    "quipper-branch-4.14.data",
    "quipper-branch_stack_spec.data",
    "quipper-raw_callgraph_branch-3.4.data",
    "simpleperf-perf_b.data",
  }) do
    it("has perf's edges, mispredictions and cycles for " .. name, function()
      local path, expected, cycles = support.data("perfdata/" .. name), {}, 0
      local script = perfdata.perf({ "script", "--force", "-i", path, "-F", "brstack" })
      for from, to, flag, took in script:gmatch("(%w+)/(%w+)/([MP-])/././(%d+)") do
        local key = from:gsub("^0$", "0x0") .. " " .. to:gsub("^0$", "0x0")
        local edge = expected[key] or { 0, 0 }
        expected[key], cycles = { edge[1] + 1, edge[2] + (flag == "M" and 1 or 0) }, cycles + took
      end
      assert.is_not_nil(next(expected))
      local samples = perfdata.load(path)
      local branches = samples:branches()
      local grouped = branches:group({ "from", "to" }, { mispredictions = "sum(mispredicted)" })
      for _, edges in ipairs({ grouped, samples:edges() }) do
        local found = {}
        for row in edges:rows() do
          local key = kperf.hex(row.from) .. " " .. kperf.hex(row.to)
          local edge = found[key] or { 0, 0 }
          found[key] = { edge[1] + row.count, edge[2] + (row.mispredictions or 0) }
        end
        assert.same(expected, found)
      end
      assert.equal(cycles, branches:where({ cycles = { min = 1 } }):sum("cycles"))
    end)
  end

  it("reads each record's flags, and gives the earliest first", function()
    local fault, call = 15 * 2 ^ 20 + 2 ^ 26, 4 * 2 ^ 20 + 9 * 16 + 1
    local sample = perfdata.sample(5, 0x60, u64(3, 0x50, 0x60, fault, 0x30, 0x40, call, 0x10, 0x20, 2))
    local file = perfdata.file({ { fields = "ip tid time branches", branch_type = 8 } }, { sample })
    assert.same(
      { "5 7 0x10 0x20 false - - -", "5 7 0x30 0x40 true 9 call 0x20", "5 7 0x50 0x60 - - fault_data 0x40" },
      files.lines(
        perfdata.load(perfdata.saved(file)):branches(),
        { "time", "tid", "from", "to", "mispredicted", "cycles", "type", "previous_target" }
      )
    )
  end)

  it("takes only the branches of SPE rows, taken or not", function()
    local rows = files.decode(table.concat({
      files.record({ op = 0x100, pc = 0x10, addr = 0x1000 }),
      files.record({ op = 0x201, pc = 0x20, events = 0xc2, more = files.address(1, 0x24, 0x80) }),
      files.record({ op = 0x212, pc = 0x30, events = 0x02, more = files.address(1, 0x80, 0x80) }),
    }))
    assert.same(
      { "0x20 0x24 true cond false", "0x30 0x80 false ret true" },
      files.lines(rows:branches(), { "from", "to", "mispredicted", "type", "taken" })
    )
  end)

  it("has no target for an SPE record without one, unless the branch was not taken", function()
    local rows = files.decode(table.concat({
      files.record({ op = 0x201, pc = 0x20, events = 0x42 }),
      files.record({ op = 0x201, pc = 0x20, events = 0x02 }),
    }))
    for _, each in ipairs({ rows:branches(), rows:branches():branches(), rows:edges() }) do
      assert.same({ "0x20 0x24", "0x20 -" }, files.lines(each, { "from", "to" }))
      assert.is_nil(each[2].to_func)
    end
  end)
end)

describe("the tool branches", function()
  it("makes no profile of records without targets, and says why", function()
    local directory, profile = support.data("spe/recorded"), support.scratch() .. "/x.fdata"
    local result =
      support.kperf({ "branches", "-i", directory .. "/context.data", "--symbols", directory, "-o", profile })
    assert.equal(1, result.status)
    assert.matches("hot_load +14 +%- +0x%x+ +%-\n", result.stdout)
    assert.matches("need the branches' targets.*has its branch's target", result.stderr)
    assert.is_false(support.exists(profile))
  end)

  it("applies --only to each branch, and to its sample for the columns that only samples have", function()
    local path = support.data("perfdata/quipper-raw_callgraph_branch-3.4.data")
    local function shown(...)
      return support.kperf({ "branches", "-i", path, "--by", "module", ... }).stdout
    end
    local samples = perfdata.load(path)
    local in_libc = #samples:branches():where({ module = "libc-2.15.so" })
    assert.matches(
      ("^%d of 8208 branches.*rate\nlibc%%-2.15.so [^\n]*\n$"):format(in_libc),
      shown("--only", "module=libc-*")
    )
    local missed = #samples:where({ period = 1 }):branches():where({ mispredicted = true })
    assert.matches(("^%d of "):format(missed), shown("--only", "mispredicted=true", "--only", "period=1"))
  end)

  it("says how to record what a file lacks", function()
    local path = perfdata.saved(perfdata.file({ { fields = "ip tid time" } }, { perfdata.sample(5, 0x60) }))
    assert.matches("has no branch records.*perf record %-b", support.kperf({ "branches", "-i", path }).stderr)
  end)
end)
