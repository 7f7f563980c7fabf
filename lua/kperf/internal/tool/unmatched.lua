--- Warns of a value of `--only` that no row of a whole run had, and says which values they did have.
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local run = require("kperf.internal.run")
local schema = require("kperf.internal.table.schema")

local MOST_REMEMBERED, MOST_LISTED = 1000, 5

--- What the rows had in one column, while none had the value that was asked for.
---@class kperf.Sightings
---@field counts table<string, number> of rows, by value
---@field size integer of `counts`
---@field rows number

---@class kperf.Unmatched
---@field package typed table<string, string> the values of `--only`, by column
---@field package columns table<string, kperf.Sightings> those without a match so far
local Unmatched = {}
Unmatched.__index = Unmatched

---@param typed table<string, string>
---@return kperf.Unmatched
function Unmatched.new(typed)
  local self = setmetatable({ typed = typed, columns = {} }, Unmatched)
  for name in pairs(typed) do
    self.columns[name] = { counts = {}, size = 0, rows = 0 }
  end
  run.own(self)
  return self
end

--- Notes rows that have one value in a column. Only strings are worth listing.
---@param name string
---@param value any
---@param rows number
---@param is_match? boolean
function Unmatched:note_value(name, value, rows, is_match)
  local seen = self.columns[name]
  if is_match or not seen then
    self.columns[name] = nil
    return
  end
  seen.rows = seen.rows + rows
  if type(value) == "string" and (seen.counts[value] or seen.size < MOST_REMEMBERED) then
    seen.size = seen.size + (seen.counts[value] and 0 or 1)
    seen.counts[value] = (seen.counts[value] or 0) + rows
  end
end

---@param rows kperf.Table
---@param conditions table<string, any> for `t:where`
function Unmatched:note(rows, conditions)
  for name, condition in pairs(#rows > 0 and conditions or {}) do
    if self.columns[name] and #rows:where({ [name] = condition }) > 0 then
      self:note_value(name, nil, 0, true)
    elseif self.columns[name] and schema.column(rows, name).type == "text" then
      local values = rows:select({ value = name }):group("value"):sort("-count")
      for row in values:head(MOST_REMEMBERED):rows() do
        self:note_value(name, row.value, row.count)
      end
    else
      self:note_value(name, nil, #rows)
    end
  end
end

---@param value string as it was typed
---@param counts table<string, number>
---@return string
local function remedy_for(value, counts)
  local values = check.sorted_keys(counts)
  table.sort(values, function(a, b)
    return counts[a] > counts[b] or counts[a] == counts[b] and a < b
  end)
  local listed = table.concat(values, '", "', 1, math.min(#values, MOST_LISTED))
  local remedy = "it must be the whole value, in the same letter case; * matches any text"
  if value:find("[,|]") then
    remedy = "it takes one value, not a list; * matches any text"
  end
  return errors.suggest(value, values, ('%s. The most frequent: "%s"'):format(remedy, listed))
end

--- Gives the warnings, once.
function Unmatched:close()
  for _, name in ipairs(run.has_failed and {} or check.sorted_keys(self.columns)) do
    local seen, value = self.columns[name], self.typed[name]
    local text = ("--only %s=%s matched no row"):format(name, value)
    if seen.size > 0 then
      host.warn(text .. "\n  " .. remedy_for(value, seen.counts))
    elseif seen.rows > 0 then
      host.warn(text)
    end
    self.columns[name] = seen.rows == 0 and seen or nil
  end
end

return Unmatched
