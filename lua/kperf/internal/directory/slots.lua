--- From Ice Lake on, a register divides Intel's pipeline slots among the top-down nodes. Linux offers
--- its fields as events that take no counter, and only in a group that `slots` leads
--- (intel_pmu_hw_config).
local event_spec = require("kperf.internal.directory.event_spec")

local RAW, SLOTS, FIRST_FIELD, LAST_FIELD = 4, 0x400, 0x8000, 0x8700

local M = {}

---@param event kperf.native.Event
---@return "slots"|"field"|nil
function M.role(event)
  for _, encoding in ipairs(event) do
    if encoding.type == RAW and (encoding.pmu == "cpu" or encoding.pmu == "cpu_core") then
      local code = tonumber(encoding.config % 2 ^ 32)
      local is_field = code >= FIRST_FIELD and code <= LAST_FIELD and code % 0x100 == 0
      return code == SLOTS and "slots" or is_field and "field" or nil
    end
  end
end

--- The leader decides at which privilege levels the fields count, so it has their modifiers.
---@param column kperf.PlanColumn
---@return string spec
local function leader_of(column)
  local base = column.pmu == "cpu_core" and "cpu_core/config=0x400/" or "r400"
  return event_spec.modified(base, (select(2, event_spec.modifiers(column.spec))))
end

--- Puts `slots` first and the fields next, so that no split of the group can part them.
---@param group kperf.PlanGroup
---@param add_leader fun(spec: string, group: kperf.PlanGroup)
local function arrange(group, add_leader)
  local field, leader
  for _, column in ipairs(group) do
    field = field or column.topdown == "field" and column
    leader = leader or column.topdown == "slots" and column
  end
  if not field then
    return
  elseif not leader then
    add_leader(leader_of(field), group)
    leader = group[#group]
  end
  local ranks = {}
  for i, column in ipairs(group) do
    ranks[column] = column == leader and -math.huge or column.topdown == "field" and i - #group or i
  end
  table.sort(group, function(a, b)
    return ranks[a] < ranks[b]
  end)
end

--- Gives each field its leader. Fields that stand alone share one, as there is one counter for it.
---@param groups kperf.PlanGroup[]
---@param add_leader fun(spec: string, group: kperf.PlanGroup) appends a column to the group
---@return kperf.PlanGroup[]
function M.lead(groups, add_leader)
  local kept, shared = {}, {}
  for _, group in ipairs(groups) do
    local key = #group == 1 and group[1].topdown and leader_of(group[1])
    local home = shared[key]
    for _, member in ipairs(home or {}) do
      home = member.code ~= group[1].code and home or nil
    end
    if home then
      table.insert(home, group[1])
    else
      shared[key or group] = group
      table.insert(kept, group)
    end
  end
  for _, group in ipairs(kept) do
    arrange(group, add_leader)
  end
  return kept
end

return M
