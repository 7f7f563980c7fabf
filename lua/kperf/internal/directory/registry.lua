--- Categories, devices, sets, counters and metrics, each with a uid; and the rules for adding them.
local errors = require("kperf.errors")

---@alias kperf.EntryKind "category"|"device"|"set"|"counter"|"metric"

---@class kperf.Registry
---@field entries table<kperf.EntryKind, table[]> in the order added
---@field by_name table<kperf.EntryKind, table<string, table>> by lower-case name
---@field by_uid table<kperf.EntryKind, table<integer, table>>
---@field next_uid integer
local Registry = {}
Registry.__index = Registry

local M = {}

--- This machine's, by its root, once a script has opened the directory.
---@type table<string, kperf.Registry>
M.shared = {}

---@return kperf.Registry
function M.new()
  local registry = { entries = {}, by_name = {}, by_uid = {}, next_uid = 1 }
  for _, kind in ipairs({ "category", "device", "set", "counter", "metric" }) do
    registry.entries[kind], registry.by_name[kind], registry.by_uid[kind] = {}, {}, {}
  end
  return setmetatable(registry, Registry)
end

--- Looks up by uid, or by name in any letter case. A counter is also found as CATEGORY:NAME.
---@param kind kperf.EntryKind
---@param key any
---@return table?
function Registry:find(kind, key)
  if type(key) == "string" then
    return self.by_name[kind][key:lower()]
  end
  return self.by_uid[kind][key]
end

---@param kind kperf.EntryKind
---@return string[]
function Registry:names(kind)
  local names = {}
  for i, entry in ipairs(self.entries[kind]) do
    names[i] = entry.name
  end
  return names
end

--- The entry that another refers to, which must exist.
---@param kind kperf.EntryKind
---@param key? string|integer
---@return table?
function Registry:referred(kind, key)
  local entry = self:find(kind, key)
  if key and not entry then
    errors.unknown(kind, key, self:names(kind), "not_found")
  end
  return entry
end

---@param kind kperf.EntryKind
---@param entry table
---@param key string
---@param uids integer
local function enter(self, kind, entry, key, uids)
  entry.uid = self.next_uid
  self.next_uid = self.next_uid + uids
  for uid = entry.uid, self.next_uid - 1 do
    self.by_uid[kind][uid] = entry
  end
  self.by_name[kind][key:lower()] = entry
  table.insert(self.entries[kind], entry)
end

--- Adds anything but a counter.
---@generic T: table
---@param kind kperf.EntryKind
---@param entry T
---@return T
function Registry:add(kind, entry)
  local name = entry["name"]
  if self:find(kind, name) then
    errors.raise("usage", ('there is already a %s "%s"'):format(kind, name), "choose another name")
  end
  enter(self, kind, entry, name, 1)
  return entry
end

---@param counter table
local function fill_in_scaling(counter)
  counter.multiplier = counter.multiplier or 1
  counter.class = counter.class or "delta"
  counter.interpolation = counter.interpolation or counter.class == "delta" and "step" or "linear"
end

---@param counter table with the fields of kperf.CounterOptions; it becomes the entry
---@return kperf.Counter
function Registry:add_counter(counter)
  local category = assert(self:referred("category", counter.category))
  local device = self:referred("device", counter.device)
  local set = self:referred("set", counter.set)
  local full_name = category.name .. ":" .. counter.name
  local namesake = self:find("counter", full_name)
  if namesake and namesake.category == category.name then
    local cause = ('the category "%s" already has a counter "%s"'):format(category.name, counter.name)
    errors.raise("usage", cause, "choose another name or category")
  end

  counter.category, counter.device, counter.set = category.name, device and device.name, set and set.name
  counter.cores = counter.cores or device and device.cores or 0
  counter.description = counter.description or ""
  fill_in_scaling(counter)
  enter(self, "counter", counter, full_name, math.max(counter.cores, 1))
  counter.last_uid = self.next_uid - 1
  table.insert(category.counters, counter.name)

  -- A bare name means the first counter to have it, unless a script adds its own.
  local first = self:find("counter", counter.name)
  if not first or counter.read and not first.read then
    self.by_name.counter[counter.name:lower()] = counter
  end
  return counter
end

--- Gives a counter another encoding. It keeps its name and its uids.
---@param counter table
---@param encoded table with the names of its device and set
function M.renew_counter(counter, encoded)
  for field in ("type config unit multiplier class interpolation device set available"):gmatch("%S+") do
    counter[field] = encoded[field]
  end
  fill_in_scaling(counter)
end

--- Drops the metrics that came from a CPU's facts. Those of scripts stay.
function Registry:forget_formulas()
  local metrics = self.entries.metric
  self.entries.metric, self.by_name.metric, self.by_uid.metric = {}, {}, {}
  for _, category in ipairs(self.entries.category) do
    category.metrics = {}
  end
  for _, metric in ipairs(metrics) do
    if not metric.formula then
      self.by_name.metric[metric.name:lower()], self.by_uid.metric[metric.uid] = metric, metric
      table.insert(self.entries.metric, metric)
      table.insert(
        metric.category and assert(self:find("category", metric.category)).metrics or {},
        metric.name
      )
    end
  end
end

return M
