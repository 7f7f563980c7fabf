--- `kperf.diff`: how the shares of keys differ between two Tables.
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local comparison = require("kperf.native.comparison")
local errors = require("kperf.errors")
local events = require("kperf.internal.table.events")
local group = require("kperf.internal.table.group")
local native = require("kperf.native.table")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local tables = require("kperf.internal.table")

---@class kperf.DiffOptions
---@field weight? string the column to weigh by, as for `t:top`
---@field level? number the chance that any key of an unchanged workload is called significant: 0.01

local M = {}

local DEFAULT_LEVEL = 0.01
local OWN_COLUMNS = { "a", "b", "delta", "significant" }

--- What says whose address a key is, once it is a plain one.
local ADDRESS_NAMES = { code = { "func", "module" }, data = { "data_symbol" } }

--- A sampled stack or address equals only those of its own source, so each becomes a plain value:
--- a stack its functions, and an address its number, with its names as further keys.
---@param groups kperf.Table
---@param keys string[]
---@return kperf.Table groups
---@return string[] keys
local function with_plain_keys(groups, keys)
  local plain, given, parts = { unpack(keys) }, {}, schema.parts(groups)
  for _, key in ipairs(keys) do
    given[key] = true
  end
  for _, key in ipairs(keys) do
    for _, name in ipairs(ADDRESS_NAMES[schema.column(groups, key).address] or {}) do
      if not given[name] and schema.of(groups).known[name] == "derived" then
        given[name] = true
        table.insert(plain, name)
        table.insert(parts, { name = name, from = groups })
      end
    end
  end
  groups = native.assemble(parts, {})
  for _, key in ipairs(keys) do
    if schema.column(groups, key).type == "stack" or schema.column(groups, key).address then
      groups = build.add(groups, key, comparison.plain(groups, key))
    end
  end
  return groups, plain
end

---@param ... string sides
---@return kperf.native.Aggregate[]
local function sums(...)
  local list = {}
  for _, side in ipairs({ ... }) do
    for _, name in ipairs({ side .. " weight", side .. " squares" }) do
      table.insert(list, { name = name, how = "sum", column = name })
    end
  end
  return list
end

--- For each key: the weight of its rows, and the sum of their weights' squares, named after `side`.
---@param t kperf.Table
---@param keys string[]
---@param weight? string
---@param side string
---@return kperf.Table groups
---@return string[] keys
local function tally(t, keys, weight, side)
  local counts = schema.counts(t)
  local aggregates = {
    { name = side .. " rows", how = counts and "sum" or "count", column = counts },
    { name = side .. " weight", how = weight and "sum" or "count", column = weight },
  }
  local spread = weight and (not counts or schema.of(t).traits.keys[weight]) and "spread of " .. side or nil
  aggregates[3] = spread and { name = spread, how = "stddev", column = weight }
  local groups = query.group(t, keys, aggregates)
  local parts = schema.parts(groups, { side .. " weight", unpack(keys) })
  local squares = comparison.squares(groups, side .. " rows", side .. " weight", spread)
  table.insert(parts, { name = side .. " squares", from = squares, column = "squares" })
  groups = native.assemble(parts, {})
  -- Many stacks print alike, and their text is long.
  local merged = group.merge_alike(groups, keys)
  return with_plain_keys(rawequal(merged, groups) and groups or query.group(merged, keys, sums(side)), keys)
end

---@param a kperf.Table
---@param b kperf.Table
---@param keys string[]
---@param weight? string
---@return kperf.Table groups a row for each key of either
---@return string[] keys its columns
local function line_up(a, b, keys, weight)
  local sides, plain = {}, {}
  for i, t in ipairs({ a, b }) do
    if weight then
      schema.require_number(t, weight, "a weight")
    end
    if events.split(t, weight) and not (" %s "):format(table.concat(keys, " ")):find(" event ") then
      local cause = "kperf.diff cannot add up the periods of several events"
      errors.raise("usage", cause, 'choose one, as in t:where({ event = "cycles" })')
    end
    sides[i], plain[i] =
      tally(t, schema.require_all(t, keys, "the key"), weight or schema.weights(t), OWN_COLUMNS[i])
  end
  keys = #plain[1] == #plain[2] and plain[1] or keys
  return query.group(tables.concat(sides), keys, sums("a", "b")), keys
end

---@type kperf.Check
local function check_level(value, what)
  return check.number(value, what) > 0 and value < 1 and value or check.refuse(what, "between 0 and 1", value)
end

---@param a any
---@param b any
---@param key any
---@param options any
---@return kperf.Table
function M.diff(a, b, key, options)
  schema.check_table(a, "the first argument of kperf.diff")
  schema.check_table(b, "the second argument of kperf.diff")
  options = check.options(options, { weight = check.string, level = check_level }, "kperf.diff")
  local keys = schema.require_all(a, key or "func", "the key of kperf.diff")
  if #keys == 0 then
    errors.raise("usage", "kperf.diff needs a key", 'as in kperf.diff(a, b, "func")')
  end
  local order = { { name = "delta size", descending = true } }
  for _, name in ipairs(keys) do
    for _, own in ipairs(OWN_COLUMNS) do
      if name == own then
        local cause = ('kperf.diff makes a column "%s" of its own'):format(name)
        errors.raise("usage", cause, "rename the key with t:select")
      end
    end
    table.insert(order, { name = name })
  end

  local groups, columns = line_up(a, b, keys, options.weight)
  local level, parts = options.level or DEFAULT_LEVEL, schema.parts(groups, columns)
  local shares = comparison.compare(groups, "a weight", "a squares", "b weight", "b squares", level)
  for _, name in ipairs(schema.of(shares).names) do
    table.insert(parts, { name = name, from = shares })
  end
  local result = query.sort(native.assemble(parts, {}), order)
  -- A stack is too wide to stand before the figures.
  local names, last = {}, nil
  for _, name in ipairs(schema.of(result).names) do
    last = name == "stack" and name or last
    names[#names + 1] = name ~= "stack" and name ~= "delta size" and name or nil
  end
  names[#names + 1] = last
  return native.with_origin(native.assemble(schema.parts(result, names), {}), { a, b })
end

--- The two Tables that `t` is the difference of; nil if it is not one.
---@param t kperf.Table
---@return kperf.Table? a
---@return kperf.Table? b
function M.inputs(t)
  local compared = native.origin(t) or {}
  return compared[1], compared[2]
end

return M
