-- Records Arm SPE when IPC drops, with the two seconds before it, and shows what changed:
--   kperf-lua spe-on-ipc-drop.lua -p PID
-- With -i and a recording that has no counters, it watches the latency of the loads instead.
local heap = require("kperf.heap")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Records loads when IPC drops, and shows what changed by function, field and memory level.",
  shared = "heap heap_period",
  options = { below = { default = 0.7, help = "The user-mode IPC that counts as a drop." } },
})
local options = tool.options

---@param err any what a failing call raised
---@return string
local function cause_of(err)
  return err.cause
end

---@type boolean, kperf.Source|kperf.Table
local has_spe, recorder = pcall(kperf.spe, { loads = true, keep = not tool.recording and "2s" or nil })
if not has_spe then
  print(("No SPE here (%s); sampling instead."):format(cause_of(recorder)))
  recorder = kperf.sample({ stack = true, keep = "2s" })
end

---@type boolean, kperf.Source|kperf.Table
local has_ipc, watch = pcall(kperf.count, { events = { work = "instructions:u", "cycles" }, every = "10ms" })
local when = function(row)
  return row.work / row.cycles < options.below
end
if not has_ipc and has_spe and tool.recording then
  print("The recording has no IPC; watching for loads that take twice as long instead.")
  local loads = recorder:collect()
  recorder = loads
  watch, when = hotspots.intervals(loads, "10ms"), kperf.conditions.rise("latency", "100%")
elseif not has_ipc then
  print(("No IPC here (%s); watching for page faults instead."):format(cause_of(watch)))
  watch = kperf.count({ metrics = { "page_fault_rate" }, every = "10ms" })
  when = kperf.conditions.above("page_fault_rate", 20000)
end

local allocations = heap.beside(tool, "4s")
kperf.trigger({
  watch = watch,
  when = when,
  hold = "30ms",
  cooldown = "30s",
  record = recorder,
  before = "2s",
  after = "1s",
  run = function(hit)
    kperf.diff(hit.before, hit.after, "func"):head(10):print()
    hotspots.print_changes(allocations.join(hit.before), allocations.join(hit.after), 10)
    hit.table:save("drop-" .. hit.number .. ".data")
  end,
})
