--- Putting names and values into SQL.
local build = require("kperf.internal.table.build")
local native = require("kperf.native.table")

local M = {}

--- A name of a table or column, whatever it holds.
---@param name string
---@return string
function M.quote(name)
  return '"' .. name:gsub('"', '""') .. '"'
end

--- Values as a database takes them.
---@param values table<string|integer, any> by name or position
---@param count? integer of positions, with those that are nil
---@return kperf.Table
function M.parameters(values, count)
  local parts = {}
  local function add(key)
    local name = tostring(key)
    table.insert(parts, { name = name, from = build.column(name, { values[key] }, 1) })
  end
  for position = 1, count or 0 do
    add(position)
  end
  for key in pairs(count and {} or values) do
    add(key)
  end
  return native.assemble(parts, {})
end

--- Runs one statement, with a value or nil for each `?`.
---@param database kperf.Database
---@param statement string
---@param ... any
---@return kperf.Table
function M.run(database, statement, ...)
  return database:query(statement, M.parameters({ ... }, select("#", ...)))
end

return M
