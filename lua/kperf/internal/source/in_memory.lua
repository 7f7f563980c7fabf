--- Reads Tables that are in memory as stored rows, such as those that a user's format gives.
local check = require("kperf.check")
local errors = require("kperf.errors")
local schema = require("kperf.internal.table.schema")
local shape = require("kperf.internal.source.shape")
local time = require("kperf.internal.table.time")

local M = {}

--- A cursor that gives all of `t` at once.
---@param t kperf.Table
---@return kperf.Cursor
function M.cursor(t)
  local unread, stats = time.by_end(t), t:stats() ---@type kperf.Table?, table<string, any>
  local keys, facts = {}, {}
  for _, key in ipairs(shape.keys(stats)) do
    keys[#keys + 1] = t:has(key) and key or nil
  end
  for name, value in pairs(stats) do
    facts[name] = type(value) == "string" and name ~= "source" and name ~= "recording" and value or nil
  end
  local cursor =
    { close = function() end, progress = function() end, traits = { keys = keys, facts = facts } }
  function cursor.next()
    local rows = unread
    unread = nil
    return rows
  end
  function cursor.stats()
    return { rows = #t, lost = stats.lost or 0 }
  end
  return cursor
end

--- A reader of what the `open` of a format has returned.
---@param format string its extension
---@param tables any Tables by name
---@return kperf.Reader
function M.reader(format, tables)
  local what = ('what `open` of "%s" returns'):format(format)
  if schema.is_table(tables) then
    errors.raise("usage", what .. " must be Tables by name, not a Table", "return { sample = t }")
  elseif type(tables) ~= "table" then
    check.refuse(what, "Tables by name", tables, "return { sample = t }")
  end
  for name, t in pairs(tables) do
    schema.check_table(t, ('"%s" of %s'):format(schema.check_name(name, "each name of " .. what), what))
  end
  return {
    close = function() end,
    info = function()
      return { format = format:sub(2) }
    end,
    names = function()
      return check.sorted_keys(tables)
    end,
    cursor = function(_, name)
      return M.cursor(tables[name])
    end,
    table = function(_, name)
      return tables[name]
    end,
  }
end

return M
