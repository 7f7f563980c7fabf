--- Checks of SPE's records: the instruction, thread, time, address, latency and source of known accesses.
local common = require("kperf.internal.verify.common")
local presence = require("kperf.internal.spe.presence")
local spe = require("kperf.spe")
local uv = require("luv")
local workloads = require("kperf.native.workloads")

local PERIOD = 16384

---@return table
local function options()
  presence.require()
  return { event = "arm_spe/jitter=1/u", period = PERIOD }
end

--- The rows in which a column has a value, as SPE leaves out what a CPU does not record.
---@param rows kperf.Table
---@param column string
---@return kperf.Table
local function stating(rows, column)
  return rows:where(function(row)
    return row[column] ~= nil
  end)
end

---@param rows kperf.Table
---@return number
local function mean_latency(rows)
  return (rows:sum("latency") or 0) / #rows
end

---@param expect kperf.Expect
local function check_chase(expect)
  local began = uv.hrtime()
  local rows, load, first = common.chase(spe.open, options(), common.FAR)
  local loads, expected = rows:where({ ip = load }), 3 * common.STEPS / PERIOD
  expect("records", #rows, math.floor(expected / 3), math.ceil(expected * 3))
  expect("records in the loop", common.share(rows, common.in_loop(load)), 0.8, 1)
  expect("records of its load", #loads / #rows, 0.15, 0.6)
  expect("of those, called loads", common.share(loads, { op = "load" }), 0.99, 1)
  expect("of this thread", common.share(loads, { tid = uv.os_getpid() }), 0.95, 1)
  expect("timed within the run", common.share(loads, { time = { min = began, max = uv.hrtime() } }), 0.99, 1)
  local function is_link(row)
    local offset = row.addr and tonumber(row.addr - first)
    return offset and offset < common.FAR.links * common.FAR.stride and offset % common.FAR.stride == 0
  end
  expect("with a link's address", common.share(loads, is_link), 0.99, 1)
  expect("that miss L1", common.share(loads, { l1d_miss = true }), 0.8, 1)

  local near = common.chase(spe.open, options(), common.NEAR):where({ ip = load })
  expect("latency, over that in L1", mean_latency(loads) / mean_latency(near), 2)
  expect("loads in L1 that miss it", common.share(near, { l1d_miss = true }), 0, 0.2)
  if #stating(loads, "source") + #stating(near, "source") > 0 then
    expect("far loads from l1", common.share(loads, { source = "l1" }), 0, 0.2)
    expect("near loads from l1", common.share(near, { source = "l1" }), 0.8, 1)
  end
end

---@param expect kperf.Expect
local function check_sharing(expect)
  local line, tids
  local rows = common.measure(spe.open, options(), function()
    local address, first, second = workloads.share(common.STEPS)
    line, tids = address, { first, second }
  end)
  local accesses = rows:where({ addr = { min = line, max = line + 63 } })
  expect("threads on the line", #accesses:group({ "tid" }), 2, 2)
  local function is_own_word(row)
    local offset = tonumber(row.addr - line) - (row.op == "load" and 16 or 0)
    return tids[offset / 8 + 1] == row.tid
  end
  expect("accesses to the thread's own word", common.share(accesses, is_own_word), 0.95, 1)
  local loads = stating(accesses:where({ op = "load" }), "source")
  -- Threads that take turns on one CPU share its caches.
  if #loads > 0 and #accesses:group({ "cpu" }) > 1 then
    expect("loads from beyond L1", #loads - #loads:where({ source = "l1" }), 1)
  end
end

---@type kperf.Verification[]
return { { "SPE pointer chase", check_chase }, { "SPE false sharing", check_sharing } }
