--- `t:select`, `t:join` and `t:sort`.
local check = require("kperf.check")
local errors = require("kperf.errors")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")

local M = {}

---@param t kperf.Table
---@param names any
---@return kperf.Table
function M.select(t, names)
  local listed, renamed = names, {}
  if type(names) == "table" then
    listed = {}
    for key, name in pairs(names) do
      (type(key) == "string" and renamed or listed)[key] = name
    end
  end
  local parts = {}
  for i, name in ipairs(schema.require_all(t, listed, "the columns of t:select")) do
    if renamed[name] then
      errors.raise("usage", ('"%s" is twice in the columns of t:select'):format(name), "give it once")
    end
    parts[i] = { name = name, from = t, column = name }
  end
  for _, name in ipairs(check.sorted_keys(renamed)) do
    table.insert(
      parts,
      { name = schema.check_name(name, "a new name"), from = t, column = schema.require(t, renamed[name]) }
    )
  end
  if #parts == 0 then
    errors.raise("usage", "t:select needs a column", 'as in t:select({ "time", "func" })')
  end
  return schema.assemble(t, parts)
end

---@param t kperf.Table
---@param other any
---@param keys any
---@param options any
---@return kperf.Table
function M.join(t, other, keys, options)
  schema.check_table(other, "the first argument of t:join")
  keys = schema.require_all(other, schema.require_all(t, keys, "the keys of t:join"), "the keys of t:join")
  options = check.options(options, { keep = check.boolean, suffix = schema.check_name }, "t:join")
  if #keys == 0 then
    errors.raise("usage", "t:join needs a key", 'as in t:join(u, "tid")')
  end
  local left, right = query.join(t, other, keys, options.keep)

  local parts, taken, is_key = {}, {}, {}
  for _, key in ipairs(keys) do
    is_key[key] = true
  end
  for name in pairs(schema.of(t).known) do
    taken[name] = true
  end
  for i, name in ipairs(schema.of(t).names) do
    parts[i] = { name = name, from = left, column = name }
  end
  for _, column in ipairs(schema.of(other).names) do
    if not is_key[column] then
      local name = column
      while taken[name] or name ~= column and schema.of(other).known[name] do
        name = name .. (options.suffix or "_2")
      end
      taken[name] = true
      table.insert(parts, { name = name, from = right, column = column })
    end
  end
  return schema.assemble(left, parts)
end

---@param t kperf.Table
---@param keys any
---@return kperf.Table
function M.sort(t, keys)
  local known, order = schema.of(t).known, {}
  for i, key in ipairs(check.list_of(check.string)(keys, "each key of t:sort")) do
    local sign, name = key:match(known[key] and "^()(.*)$" or "^([+-]?)(.*)$")
    order[i] = { name = schema.require(t, name), descending = sign == "-" }
  end
  if #order == 0 then
    errors.raise("usage", "t:sort needs a column", 'as in t:sort("-count")')
  end
  return query.sort(t, order)
end

return M
