--- `t:top` and `t:hist`.
local buckets_column = require("kperf.internal.table.buckets")
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local errors = require("kperf.errors")
local group = require("kperf.internal.table.group")
local native = require("kperf.native.table")
local native_column = require("kperf.native.column")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local view = require("kperf.internal.table.view")
local where = require("kperf.internal.table.where")

local MAX_BUCKETS = 10000

local M = {}

--- `t` with the column `name`: its column `part` as a percentage of `total`.
---@param t kperf.Table
---@param name string
---@param part string
---@param total number
---@return kperf.Table
local function with_percent(t, name, part, total)
  local parts, values = view.column(t, part), {}
  for row = 1, #t do
    values[row] = total == 0 and 0 or 100 * (parts[row] or 0) / total
  end
  return build.add(t, name, native_column.build(name, values, #t, "double"), "%")
end

---@param name string
---@param column? string
---@return kperf.native.Aggregate
local function tally(name, column)
  return { name = name, how = column and "sum" or "count", column = column }
end

---@param t kperf.Table
---@param keys string[]
---@param weight? string
---@return kperf.Table totals
---@return number weight of all rows
local function inclusive_totals(t, keys, weight)
  local options = { inclusive = true, counts = schema.counts(t), weights = weight }
  for _, key in ipairs(keys) do
    if key ~= "func" and key ~= "module" then
      errors.raise(
        "usage",
        ('an inclusive top cannot be by "%s"'):format(key),
        'its key is "func", "module" or both'
      )
    end
    options["by_" .. key] = true
  end
  local calls, total = require("kperf.native.stack").calls(t, options)
  local parts = schema.parts(calls, keys)
  table.insert(parts, { name = "count", from = calls })
  table.insert(parts, { name = "weight", from = calls, unit = weight and schema.column(t, weight).unit })
  table.insert(parts, { name = "self", from = calls })
  return schema.assemble(t, parts), total
end

---@param t kperf.Table
---@param key any
---@param n any
---@param options any
---@return kperf.Table
function M.top(t, key, n, options)
  if type(n) == "table" and options == nil then
    n, options = nil, n
  end
  local keys = schema.require_all(t, key, "the key of t:top")
  n = (n == nil or n == math.huge) and #t + 2 ^ 32 or check.integer(0)(n, "the number of rows of t:top")
  options = check.options(options, { weight = check.string, inclusive = check.boolean }, "t:top")
  local weight = options.weight or schema.weights(t)
  if weight then
    schema.require_number(t, weight, "a weight")
  end

  if #keys == 0 then
    errors.raise("usage", "t:top needs a key", 'as in t:top("func")')
  end

  local order, size = { { name = "weight", descending = true } }, "count"
  for _, name in ipairs(keys) do
    if name == "weight" or name == "percent" then
      errors.raise(
        "usage",
        ('t:top makes a column "%s" of its own'):format(name),
        "rename the key with t:select"
      )
    end
    size = name == "count" and "rows" or size
    table.insert(order, { name = name })
  end
  local totals, total
  if options.inclusive then
    totals, total = inclusive_totals(t, keys, weight)
  else
    totals = group.run(t, keys, { tally(size, schema.counts(t)), tally("weight", weight) })
    totals = schema.assemble(t, schema.parts(totals, schema.of(totals).names))
    total = group.sum(totals, "weight")
  end
  local top = native.slice(query.sort(totals, order), 0, n)
  if options.inclusive then
    top = with_percent(top, "self", "self", total)
  end
  return with_percent(top, "percent", "weight", total)
end

--- Where the bucket that starts at `from` ends, given where the next one in use starts.
---@param from number
---@param following? number
---@param step? number
---@return number
local function bucket_end(from, following, step)
  if step then
    return (math.floor(from / step + 0.5) + 1) * step
  elseif from == 0 then
    return math.min(following or 1, 1)
  elseif from > 0 then
    return from * 2
  end
  -- Towards zero the halving would never end.
  local next_is_negative = following and following < 0
  return (from < -1 or next_is_negative) and from / 2 or 0
end

---@param t kperf.Table
---@param name any
---@param options any
---@return kperf.Table
function M.hist(t, name, options)
  local column = schema.column(t, name)
  if buckets_column.unit(column) then
    return M.hist(buckets_column.spread(t, name), "value", options)
  end
  options = check.options(options, {
    step = function(value, what)
      local step = schema.is_number(column) and tonumber(where.operand(column, value, what))
      return step and step > 0 and step < math.huge and step
        or check.refuse(what, "above 0, for a column of numbers", value)
    end,
  }, "t:hist")
  local counts = name ~= "count" and schema.counts(t) or nil
  if not schema.is_number(column) then
    local order = { { name = "count", descending = true }, { name = name } }
    local values = query.sort(query.group(t, { name }, { tally("count", counts) }), order)
    return with_percent(values, "percent", "count", group.sum(values, "count"))
  end

  local parts = schema.parts(t, { counts })
  table.insert(parts, { name = "from", from = query.buckets(t, name, options.step) })
  local used = query.group(native.assemble(parts, {}), { "from" }, { tally("count", counts) })
  used = query.sort(where.where(used, { from = { min = -math.huge } }), { { name = "from" } })

  local buckets = {}
  for number = 1, #used do
    local row, following = used[number], number < #used and used[number + 1].from or nil
    local from, count = row.from, row.count or 0
    repeat
      local to = bucket_end(from, following, options.step)
      table.insert(buckets, { from, to, count })
      from, count = to, 0
      if #buckets > MAX_BUCKETS then
        errors.raise(
          "usage",
          ("this step makes over %d buckets"):format(MAX_BUCKETS),
          "take a larger step, or none"
        )
      end
    until not following or from >= following
  end
  local plain = build.from_rows(buckets, { "from", "to", "count" })
  local result = schema.assemble(t, {
    { name = "from", from = plain, unit = column.unit },
    { name = "to", from = plain, unit = column.unit },
    { name = "count", from = plain },
  })
  return with_percent(result, "percent", "count", group.sum(result, "count"))
end

return M
