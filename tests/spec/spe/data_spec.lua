local files = require("support.spe_files")
local kperf = require("kperf")
local support = require("support")

local function open_recorded(path)
  return kperf.open(path, { symbols = support.data("spe/recorded") })
end

describe("published SPE buffers", function()
  it("give perf's counts of records and bad bytes, raw and in a perf.data", function()
    local manifest = files.expected("spe/published/manifest.tsv")
    assert.equal(6, #manifest)
    for _, entry in ipairs(manifest) do
      for _, ending in ipairs({ ".spe", ".data" }) do
        local rows = kperf.open(support.data("spe/published/" .. entry.file .. ending)):table()
        assert.same(
          { entry.records_perf_report_D, entry.bad_bytes },
          { #rows, rows:stats().bad_bytes },
          entry.file
        )
      end
    end
  end)

  it("give every value of perf's packet dump", function()
    local columns = { TOT = "latency", ISSUE = "issue_latency", XLAT = "translation_latency" }
    local addresses = { PC = "ip", VA = "addr", TGT = "branch_target" }
    local checked = 0
    for _, entry in ipairs(files.expected("spe/published/manifest.tsv")) do
      local path = support.data("spe/published/" .. entry.file .. ".spe")
      local rows, number = kperf.open(path):table(), 1
      for line in io.lines((path:gsub("spe$", "packets.txt"))) do
        local row = rows[number]
        local kind, value, rest = line:match("^.%s+%x+: [%x ]+  (%u[%u-]*) ?(%S*) ?(%S*)")
        if addresses[kind] then
          assert.equal(
            ("0"):rep(16 - #value) .. value:sub(3):sub(-14),
            require("bit").tohex(row[addresses[kind]]):sub(3),
            line
          )
        elseif kind == "LAT" then
          assert.equal(tonumber(value), row[columns[rest]], line)
        elseif kind == "CONTEXT" or kind == "DATA-SOURCE" or kind == "TS" then
          assert.equal(
            tonumber(value),
            row[kind == "TS" and "ticks" or kind == "CONTEXT" and "tid" or "source_raw"],
            line
          )
        elseif kind == "EV" then
          assert.equal(line:find("L1D%-REFILL") ~= nil, row.l1d_miss == true, line)
          assert.equal(line:find("NOT%-TAKEN") ~= nil, (row.event_names or ""):find("not_taken") ~= nil, line)
        elseif kind == "LD" or kind == "ST" then
          assert.equal(kind == "LD" and "load" or "store", row.op, line)
        end
        checked = checked + (kind and kind ~= "PAD" and 1 or 0)
        number = number + ((kind == "TS" or kind == "END") and 1 or 0)
      end
    end
    assert.is_true(checked > 300, checked)
  end)

  it("cannot be given symbols when they are raw", function()
    local path, symbols = support.data("spe/published/wperf-b1-ts1.spe"), support.scratch()
    support.raises("usage", '"symbols" has no effect', kperf.open, path, { symbols = symbols })
    support.raises(
      "usage",
      '"symbols" has no effect',
      kperf.spe,
      { target = kperf.open(path), symbols = symbols }
    )
  end)

  it("agree with Arm's own parser", function()
    local rows = kperf.open(support.data("spe/published/wperf-b1-ts1.spe")):table()
    local arms = support.read(support.data("spe/published/wperf-b1-ts1.upstream.csv"))
    local pc, issue, total, target, ticks =
      arms:match("\n0,B,(0x%x+),0,true,false,RETIRED,(%d+),(%d+),(0x%x+),0,,0,,(%d+)")
    assert.same(
      { table.concat({ "branch conditional retired 0", pc, issue, total, target, ticks }, " ") },
      files.lines(
        rows,
        { "op", "op_detail", "event_names", "el", "ip", "issue_latency", "latency", "branch_target", "ticks" }
      )
    )
  end)
end)

describe("perf's recordings of SPE", function()
  it("have every record in its thread and function", function()
    local expected = files.expected("spe/recorded/expected.tsv")
    assert.equal(11, #expected)
    for _, entry in ipairs(expected) do
      local rows = open_recorded(support.data("spe/recorded/" .. entry.file)):table("spe")
      assert.equal(entry.records, #rows:where({ tid = entry.tid, func = entry.func }), entry.file)
    end
  end)

  it("name variables without mappings of data", function()
    local rows = open_recorded(support.data("spe/recorded/context.data")):table("spe")
    local hot = rows:where({ func = { match = "^hot" }, op = { "load", "store" } })
    assert.same(
      { "hot_load table", "hot_store sink" },
      files.lines(hot:group({ "func", "data_symbol" }), { "func", "data_symbol" })
    )
  end)

  it("give the rows that a cut file has, with a warning", function()
    local whole = support.read(support.data("spe/recorded/switches.data"))
    local counts = {}
    for i, size in ipairs({ 30001, 100000, 190007 }) do
      local path = support.write(support.scratch() .. "/cut.data", whole:sub(1, size))
      local result = support.kperf({ "-e", "print(#kperf.spe():collect())", "-i", path })
      assert.matches("warning", result.stderr)
      counts[i] = tonumber(result.stdout)
      assert.is_true(counts[i] > size / 64 - 200 and counts[i] <= size / 64, result.stdout .. result.stderr)
    end
  end)

  it("come through a pipe", function()
    local shell = 'cat "$1" | "$0" -e "print(#kperf.spe():collect())" -i -'
    assert.equal(
      "3121\n",
      support.output({ "sh", "-c", shell, support.binary, support.data("spe/recorded/switches.data") })
    )
  end)
end)
