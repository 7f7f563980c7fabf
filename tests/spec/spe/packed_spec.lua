-- SPE rows stay packed until a column is read. Whatever is done to them before that must give what
-- it gives on plain columns, and those must hold what the records said.
local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local SAID = { "time", "cpu", "tid", "op_raw", "el", "latency", "events", "source_raw", "addr_tag" }
local ADDRESSES = { "ip", "addr", "branch_target", "phys_addr", "previous_target" }

local function sometimes(share, value)
  return math.random() < share and value or nil
end

local function random_row(time, cpu)
  local row = { time = time, cpu = cpu, tid = math.random(3), el = math.random(0, 1) }
  row.op_raw = ({ 0x000, 0x100, 0x101, 0x201 })[math.random(4)]
  row.ip = 0x1000 * math.random(2) + 4 * math.random(8)
  row.latency = sometimes(0.9, math.random(0, 65535))
  row.events = sometimes(0.9, 2 ^ math.random(4))
  row.addr = sometimes(0.5, 0x7ff0 + math.random(32))
  row.addr_tag = row.addr and sometimes(0.02, 0xb4)
  row.branch_target = sometimes(row.addr and 0.02 or 0.5, math.random(0xffff))
  row.phys_addr = sometimes(0.1, math.random(0xffff))
  row.previous_target = sometimes(0.01, math.random(0xffff))
  row.source_raw = sometimes(0.01, 2 ^ 40 + 8) or sometimes(0.5, 8)
  return row
end

local function encoded(row)
  local code = 0x80 + 32 * row.el
  local more = (row.branch_target and files.address(1, row.branch_target, code) or "")
    .. (row.addr and files.address(2, row.addr, row.addr_tag) or "")
    .. (row.phys_addr and files.address(3, row.phys_addr, 0x80) or "")
    .. (row.previous_target and files.address(4, row.previous_target, code) or "")
    .. (row.source_raw and "\115" .. perfdata.u64(row.source_raw) or "")
  local fields = { pc = row.ip, addr = false, op = row.op_raw, ticks = row.time, more = more }
  return files.record(setmetatable(fields, { __index = row }))
end

-- Gives the path of a recording, and its rows in order of time. `time_of(i)` must ascend.
local function made_up(count, cpus, time_of)
  local rows, by_cpu, records = {}, {}, {}
  for i = 1, count do
    rows[i] = random_row(time_of(i), math.random(cpus) - 1)
    by_cpu[rows[i].cpu] = by_cpu[rows[i].cpu] or {}
    table.insert(by_cpu[rows[i].cpu], encoded(rows[i]))
  end
  for tid = 1, 2 do
    local stamp = { tid = tid, time = 1 }
    table.insert(records, files.comm(stamp, "worker" .. tid))
    table.insert(records, files.mmap(stamp, 2, 0x1000, 0x1000, "/no/code" .. tid))
    table.insert(records, files.mmap(stamp, 0x2002, 0x8000, 0x1000, "/no/data" .. tid))
  end
  for cpu, each in pairs(by_cpu) do
    table.insert(records, files.data({ cpu = cpu }, table.concat(each)))
  end
  return perfdata.saved(files.file(records)), rows
end

local function assert_rows(expected, t)
  assert.equal(#expected, #t)
  for _, names in ipairs({ SAID, ADDRESSES }) do
    for _, name in ipairs(names) do
      local column = t:col(name)
      for i, row in ipairs(expected) do
        if row[name] ~= (column[i] and tonumber(column[i])) then
          error(("row %d: %s is %s, not %s"):format(i, name, tostring(column[i]), tostring(row[name])))
        end
      end
    end
  end
end

local function steadily(i)
  return 10 * i
end

describe("packed SPE rows", function()
  before_each(function()
    math.randomseed(1)
  end)

  it("hold what the records said, also when another thread decodes them", function()
    local path, rows = made_up(30000, 3, steadily)
    assert.is_true(#support.read(path) > 2 ^ 20)
    assert_rows(rows, kperf.open(path):table())
  end)

  it("come in order from 300 buffers, whose times lie years apart", function()
    local path, rows = made_up(3000, 300, function(i)
      return 2 ^ 12 * i + 2 ^ 58 * math.floor(i / 500)
    end)
    assert_rows(rows, kperf.open(path):table())
    local batches = {}
    for batch in kperf.spe({ target = kperf.open(path) }):batches() do
      table.insert(batches, batch)
    end
    assert_rows(rows, kperf.concat(batches))
  end)

  it("give what plain columns give", function()
    local path = made_up(3000, 4, steadily)
    local other = kperf.table({ { tid = 1 }, { tid = 9 } })
    local operations = {
      function(t)
        return t:head(5)
      end,
      function(t)
        return t:where({ op = "load" }):where({ module = "code1" }):sort("-latency")
      end,
      function(t)
        return t:where({ tid = 9 })
      end,
      function(t)
        return t:sort("cpu", "addr"):select({ "comm", "ip", "addr", "source" })
      end,
      function(t)
        return t:top("ip")
      end,
      function(t)
        return t:top("addr")
      end,
      function(t)
        return t:group({ "op", "comm", "module", "data_region" }, { slow = "p90(latency)" })
      end,
      function(t)
        return other:join(t, { "tid" }, { keep = true })
      end,
      function(t)
        return kperf.concat({ t:where({ cpu = 1 }), t:head(3), t:where({ op = "store" }) })
      end,
      function(t)
        return kperf.concat({ t:where({ cpu = 2 }), kperf.open(path):table() })
      end,
    }
    local plain = kperf.open(path):table()
    for _, name in ipairs(plain:names()) do
      plain:col(name)
    end
    for _, operate in ipairs(operations) do
      local expected, actual = operate(plain), operate(kperf.open(path):table())
      local names = expected:names()
      names[#names + 1] = expected:has("module") and "module" or nil
      names[#names + 1] = expected:has("data_region") and "data_region" or nil
      assert.same(files.lines(expected, names), files.lines(actual, names))
    end
  end)

  it("take little memory until they are read, also after a filter and a concatenation", function()
    local t = kperf.open((made_up(20000, 1, steadily))):table()
    t = kperf.concat({ t:where({ time = { min = 100 } }), t:head(19000) })
    local function bytes_a_row()
      return select(2, require("kperf.native.table").stats(t)) / #t
    end
    local packed = bytes_a_row()
    t:save(support.scratch() .. "/rows.csv")
    assert.is_true(packed < bytes_a_row() - 60)
  end)
end)
