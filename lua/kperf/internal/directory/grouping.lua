--- Puts the events of a ratio in one group, so that they are counted over the same time.
local event_spec = require("kperf.internal.directory.event_spec")
local machine = require("kperf.internal.directory.machine")

-- Of a device's PMU, which does not tell its own number. Few have less.
local DEVICE_COUNTERS = 4
local SCARCE_COUNTERS = 4
-- Even the smallest guests have so many, so a group of this size needs no trial.
local FEWEST_COUNTERS = 2
local CYCLES = { cycles = true, r11 = true }

local M = {}

---@param members kperf.PlanColumn[] on one PMU
---@param model kperf.CpuModel
---@return boolean
local function fits(members, model)
  if members[1].uncore then
    return #members <= DEVICE_COUNTERS
  end
  local watchdog = machine.has_watchdog()
  local used, scarce = watchdog and not model.fixed.cycles and 1 or 0, 0
  -- A fixed counter takes one event, and any more of its kind need general ones.
  local taken = { cycles = watchdog }
  for _, member in ipairs(members) do
    local base = event_spec.modifiers(member.spec)
    local counter = CYCLES[base] and "cycles" or base
    if (model.fixed[base] or member.topdown) and not taken[counter] then
      taken[counter] = true
    else
      used = used + 1
      scarce = scarce + (model.scarce and member.code and model.scarce(member.code) and 1 or 0)
    end
  end
  if used > FEWEST_COUNTERS and not model.counters_here then
    model.counters_here = machine.count_counters(model.counters)
  end
  return used <= (model.counters_here or model.counters) and scarce <= SCARCE_COUNTERS
end

--- The member of `group` that counts the same as `column`.
---@param group kperf.PlanColumn[]
---@param column kperf.PlanColumn
---@return kperf.PlanColumn?
function M.twin(group, column)
  for _, member in ipairs(group) do
    if member.spec == column.spec and member.read == column.read then
      return member
    end
  end
end

---@param group kperf.PlanColumn[]
---@param wanted kperf.PlanColumn[]
---@return kperf.PlanColumn[]
local function union(group, wanted)
  local all = { unpack(group) }
  for _, column in ipairs(wanted) do
    all[#all + 1] = not M.twin(all, column) and column or nil
  end
  return all
end

--- Divides events into as few parts as can each be a group: by PMU, and by its counters. An event
--- that needs no counter stands alone.
---@param wanted kperf.PlanColumn[]
---@param model kperf.CpuModel
---@return kperf.PlanColumn[][]
function M.divide(wanted, model)
  local parts = {}
  for _, column in ipairs(wanted) do
    local home
    for _, part in ipairs(parts) do
      if not home and column.pmu and part[1].pmu == column.pmu and fits(union(part, { column }), model) then
        home = part
      end
    end
    if home then
      table.insert(home, column)
    else
      table.insert(parts, { column })
    end
  end
  return parts
end

--- The group that holds all of `part`, or else the one that can take it with the fewest additions.
---@param groups kperf.PlanGroup[]
---@param part kperf.PlanColumn[]
---@param model kperf.CpuModel
---@return kperf.PlanGroup?
function M.best_home(groups, part, model)
  local best, fewest = nil, math.huge
  for _, group in ipairs(groups) do
    local all = union(group, part)
    local added = #all - #group
    local may_grow = group.automatic and part[1].pmu and group[1].pmu == part[1].pmu
    if added < fewest and (added == 0 or may_grow and fits(all, model)) then
      best, fewest = group, added
    end
  end
  return best
end

return M
