--- Checks of counts, metrics and samples. They count user mode, which any user may.
local common = require("kperf.internal.verify.common")
local events = require("kperf.native.events")
local count = require("kperf.internal.count")
local directory = require("kperf.internal.directory")
local sample = require("kperf.internal.sample")
local topdown = require("kperf.directory.topdown")
local workloads = require("kperf.native.workloads")

local PAGES, TURNS = 2000, 1e7

--- The events that `work(amount)` takes beyond `work(1)`, which leaves out those of starting and stopping.
---@param event string
---@param work fun(amount: integer)
---@param amount integer
---@return number
local function excess(event, work, amount)
  local function total(size)
    local rows = common.measure(count.open, { events = { total = event .. ":u" } }, function()
      work(size)
    end)
    return rows[1].total
  end
  total(1)
  return total(amount + 1) - total(1)
end

---@param names string[] of metrics
---@param shape kperf.ChainShape
---@return table<string, number>
local function metrics_of_chase(names, shape)
  if #events.pmus("cpu") == 0 then
    common.skip("this machine has no hardware counters")
  end
  local metrics = {}
  for _, name in ipairs(names) do
    if not (directory.open():metric(name) or {}).available then
      common.skip(("this PMU lacks the events of %s"):format(name))
    end
    metrics[name] = name .. ":u"
  end
  return common.chase(count.open, { metrics = metrics }, shape)[1]:copy()
end

---@param expect kperf.Expect
local function check_tree(expect)
  local roots, names = topdown.tree(directory.open(), 1)
  if #roots == 0 then
    common.skip("no top-down tree can be counted on this CPU")
  end
  local values = metrics_of_chase({ "ipc", unpack(names) }, common.FAR)
  local was_counted = false
  -- Of a hybrid CPU's trees, only those of the cores that the chase ran on have values.
  for _, tree in ipairs(topdown.by_kind_of_core(roots)) do
    local sum, backend, of_slots = 0, nil, false
    for _, root in ipairs(tree) do
      local name = root.metric.name
      sum, backend = sum + values[name], name:find("^backend") and name or backend
      of_slots = of_slots or name:find("^retiring") ~= nil
    end
    if sum == 0 and math.abs(values.ipc - 1) < 0.01 then
      common.skip("an instruction a cycle and no stalls, as on an emulated CPU")
    elseif sum == sum then
      was_counted = true
      if backend then
        -- A busy sibling thread takes up to half of the slots.
        expect(backend, values[backend], 0.4, 1.05)
      end
      if of_slots then
        expect("the sum of the first level", sum, 0.85, 1.15)
      end
    end
  end
  if not was_counted then
    expect("the sum of the first level", nil, 0.85, 1.15)
  end
end

--- A check that a workload causes a known number of an event.
---@param event string
---@param work fun(amount: integer)
---@param amount integer
---@param expected number
---@return fun(expect: kperf.Expect)
local function exactly(event, work, amount, expected)
  return function(expect)
    expect(event, excess(event, work, amount), 0.98 * expected, 1.02 * expected)
  end
end

---@type kperf.Verification[]
return {
  { "fresh pages", exactly("page-faults", workloads.touch, PAGES, PAGES) },
  { "counted loop", exactly("instructions", workloads.spin, 2 * TURNS, 4 * TURNS) },
  { "counted loop", exactly("branches", workloads.spin, 2 * TURNS, 2 * TURNS) },
  {
    "counted loop",
    function(expect)
      expect("cycles a turn", excess("cycles", workloads.spin, TURNS) / TURNS, 0.2, 10)
    end,
  },
  {
    "sampled loop",
    function(expect)
      local loop
      local rows = common.measure(
        sample.open,
        { event = "cycles:u", period = 200003, stack = false },
        function()
          loop = workloads.spin(4 * TURNS)
        end
      )
      expect("samples of cycles in the loop", common.share(rows, common.in_loop(loop)), 0.8, 1)
    end,
  },
  {
    "pointer chase",
    function(expect)
      -- One instruction in three is a load.
      expect(
        "l1d_cache_mpki, in L1",
        metrics_of_chase({ "l1d_cache_mpki" }, common.NEAR).l1d_cache_mpki,
        0,
        10
      )
      local far = metrics_of_chase({ "l1d_cache_mpki" }, common.FAR)
      expect("l1d_cache_mpki, beyond it", far.l1d_cache_mpki, 250, 1400)
    end,
  },
  { "top-down of the chase", check_tree },
}
