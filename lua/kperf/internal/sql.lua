--- `kperf.sql`: SQLite's queries over Tables, which stay where they are.
local check = require("kperf.check")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local native = require("kperf.native.database")
local schema = require("kperf.internal.table.schema")
local statement = require("kperf.internal.db.statement")

local M = {}

--- Raises `err` again, with the nearest right name if it is about an unknown one.
---@param err any
---@param tables kperf.NamedTable[]
local function explain(err, tables)
  local kind, name = (errors.is(err) and err.cause or ""):match(": no such (%a+): (.*)$")
  if kind ~= "table" and kind ~= "column" then
    error(err, 0)
  end
  -- Later SQLites quote the name, and add a hint.
  name = name:match('^"(.*)" %- should this be') or name
  local known = {}
  for _, named in ipairs(tables) do
    for candidate in pairs(kind == "table" and { [named.name] = true } or schema.of(named.table).known) do
      known[candidate] = true
    end
  end
  errors.unknown(kind, name, check.sorted_keys(known))
end

---@param database kperf.Database
---@param tables kperf.NamedTable[]
local function offer_all(database, tables)
  local taken = {}
  for _, named in ipairs(tables) do
    local name, t = named.name, named.table
    if taken[name:lower()] then
      local cause = ('SQL cannot tell "%s" from "%s"'):format(name, taken[name:lower()])
      errors.raise("usage", cause, "give the Tables names that differ in more than case")
    elseif #schema.of(t).names == 0 then
      errors.raise("usage", ('"%s" has no columns'):format(name), 'name them: kperf.table({}, { "x" })')
    end
    taken[name:lower()] = name
    database:offer(name, schema.assemble(t, schema.parts(t, schema.of(t).names)))
  end
end

--- Runs one SELECT, and gives its rows.
---@param text string
---@param tables? table<string, kperf.Table> by the names that the query uses
---@param values? table<string|integer, any> for `:name`, or in order for each `?`
---@return kperf.Table
function M.query(text, tables, values)
  check.c_string(text, "the query of kperf.sql")
  local list = export.named_tables(tables or {}, "kperf.sql")
  local parameters = statement.parameters(check.table(values or {}, "the parameters of kperf.sql"))
  local database = native.open("memory", "cannot run the query")
  local ok, result = pcall(function()
    offer_all(database, list)
    return database:query(text, parameters)
  end)
  database:close()
  if not ok then
    explain(result, list)
  end
  return result
end

return M
