--- Decides which rows are hits, by the rows' own times alone, so that a recording gives the hits
--- that the live run gave.

--- What is known of one key.
---@class kperf.GateKey
---@field memory table the condition's own
---@field since? number when its present run of true rows began
---@field seen number the end of its latest row
---@field quiet_until number
---@field hits integer
---@field spent? boolean it has hit, and no false row has come since

---@class kperf.Gate
---@field busy_until number no row that ends by then is a hit, for any key
---@field package rules table the trigger's options
---@field package keys table<any, kperf.GateKey>
---@field package key_count integer
---@field package forget_at integer the count of keys at which idle ones are forgotten
local Gate = {}
Gate.__index = Gate

local FEW_KEYS = 1024
local IDLE_NS = 10e9

---@param rules table
---@return kperf.Gate
function Gate.new(rules)
  return setmetatable(
    { rules = rules, busy_until = -math.huge, keys = {}, key_count = 0, forget_at = FEW_KEYS },
    Gate
  )
end

---@param value any
---@return string
local function key_part(value)
  return type(value) == "number" and ("%.17g"):format(value) or ("%q"):format(tostring(value))
end

---@param row kperf.Row
---@param columns string[]
---@return any
local function key_of(row, columns)
  local key = ""
  for _, name in ipairs(columns) do
    key = key .. key_part(row[name]) .. ","
  end
  return key
end

--- Threads and processes come and go for as long as the host runs.
---@param gate kperf.Gate
---@param now number
local function forget_idle(gate, now)
  for key, known in pairs(gate.keys) do
    local counts_hits = gate.rules.limit_per_key and known.hits > 0
    if now > math.max(known.seen + gate.rules.hold + IDLE_NS, known.quiet_until) and not counts_hits then
      gate.keys[key], gate.key_count = nil, gate.key_count - 1
    end
  end
  gate.forget_at = math.max(2 * gate.key_count, FEW_KEYS)
end

---@param gate kperf.Gate
---@param row kperf.Row
---@param start number
---@return kperf.GateKey
local function key_state(gate, row, start)
  local key = key_of(row, gate.rules.per)
  if not gate.keys[key] then
    if gate.key_count >= gate.forget_at then
      forget_idle(gate, start)
    end
    gate.keys[key] = { memory = {}, seen = start, quiet_until = -math.huge, hits = 0 }
    gate.key_count = gate.key_count + 1
  end
  return gate.keys[key]
end

--- Shows a row to the condition.
---@param row kperf.Row
---@param start number
---@param finish number
---@return number? since when the condition began, if this row is a hit
function Gate:see(row, start, finish)
  local rules, known = self.rules, key_state(self, row, start)
  local follows_on = start <= known.seen
  known.seen = finish
  if rules.when and not rules.when(row, known.memory) then
    known.since, known.spent = nil, nil
    return nil
  end
  -- Without a hold, two slow calls an hour apart are two incidents.
  local since = (follows_on or rules.hold > 0) and known.since or start
  known.since = since
  if
    finish - since < rules.hold
    or finish <= self.busy_until
    or finish < known.quiet_until
    or known.spent
    or known.hits == rules.limit_per_key
  then
    return nil
  end
  known.since, known.spent, known.hits = nil, rules.edge, known.hits + 1
  known.quiet_until = finish + rules.after + rules.cooldown
  self.busy_until = rules.after > 0 and finish + rules.after or self.busy_until
  return since
end

return Gate
