-- Records Arm SPE when IPC drops, with the two seconds before it, and shows what changed:
--   kperf-lua spe-on-ipc-drop.lua -p PID
local kperf = require("kperf")

local options =
  kperf.options({ below = { default = 0.7, help = "The user-mode IPC that counts as a drop." } })

---@param err any what a failing call raised
---@return string
local function cause_of(err)
  return err.cause
end

local has_spe, recorder = pcall(kperf.spe, { loads = true, keep = "2s" })
if not has_spe then
  print(("No SPE here (%s); sampling instead."):format(cause_of(recorder)))
  recorder = kperf.sample({ stack = true, keep = "2s" })
end

local has_ipc, watch = pcall(kperf.count, { events = { work = "instructions:u", "cycles" }, every = "10ms" })
local when = function(row)
  return row.work / row.cycles < options.below
end
if not has_ipc then
  print(("No IPC here (%s); watching for page faults instead."):format(cause_of(watch)))
  watch = kperf.count({ metrics = { "page_fault_rate" }, every = "10ms" })
  when = kperf.conditions.above("page_fault_rate", 20000)
end

kperf.trigger({
  watch = watch,
  when = when,
  hold = "30ms",
  cooldown = "30s",
  record = recorder,
  after = "1s",
  run = function(hit)
    kperf.diff(hit.before, hit.after, "func"):head(10):print()
    hit.table:save("drop-" .. hit.number .. ".data")
  end,
})
