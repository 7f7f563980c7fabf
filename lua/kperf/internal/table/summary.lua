--- `t:top`, `t:callers`, `t:callees` and `t:hist`.
local buckets_column = require("kperf.internal.table.buckets")
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local errors = require("kperf.errors")
local events = require("kperf.internal.table.events")
local group = require("kperf.internal.table.group")
local host = require("kperf.native.host")
local native = require("kperf.native.table")
local native_column = require("kperf.native.column")
local native_stack = require("kperf.native.stack")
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

--- Groups again, so that stacks which print alike are one. The heaviest of them stands for all.
---@param groups kperf.Table
---@param keys string[]
---@param weight string the column that says which that is
---@param sums kperf.native.Aggregate[]
---@return kperf.Table
local function with_alike_merged(groups, keys, weight, sums)
  if not select(2, native.sources(groups)) then
    return groups
  end
  local sorted = query.sort(groups, { { name = weight, descending = true } })
  return group.run(group.merge_alike(sorted, keys), keys, sums)
end

--- The columns `names` of `calls`, with the statistics of `t` and the unit of its weight.
---@param t kperf.Table
---@param weight? string
---@param calls kperf.Table
---@param names string[]
---@return kperf.Table
local function of_calls(t, weight, calls, names)
  local parts = schema.parts(calls, names)
  table.insert(parts, { name = "weight", from = calls, unit = weight and schema.column(t, weight).unit })
  return schema.assemble(t, parts)
end

---@param t kperf.Table
---@param keys string[]
---@param weight? string
---@return kperf.Table totals
---@return number weight of all rows
local function inclusive_totals(t, keys, weight)
  local options, names = { inclusive = true, counts = schema.counts(t), weights = weight }, { unpack(keys) }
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
  for _, name in ipairs({ "count", "weight", "self" }) do
    table.insert(names, name)
  end
  local calls, total = native_stack.calls(t, options)
  return of_calls(t, weight, calls, names), total
end

--- Checks what every ranking takes.
---@param t kperf.Table
---@param n any
---@param options any
---@param checks table<string, kperf.Check>
---@param call string
---@return number n
---@return table options with the `weight` to use, if any
local function check_ranking(t, n, options, checks, call)
  if type(n) == "table" and options == nil then
    n, options = nil, n
  end
  n = (n == nil or n == math.huge) and 2 ^ 32 or check.integer(0)(n, "the number of rows of " .. call)
  options = check.options(options, checks, call)
  options.weight = options.weight or schema.weights(t)
  if options.weight then
    schema.require_number(t, options.weight, "a weight")
  end
  return n, options
end

--- The `n` heaviest rows; those of one weight are in order of `keys`.
---@param totals kperf.Table
---@param keys string[]
---@param n number
---@return kperf.Table
local function heaviest(totals, keys, n)
  local order = { { name = "weight", descending = true } }
  for _, name in ipairs(keys) do
    table.insert(order, { name = name })
  end
  return query.sort(totals, order, n)
end

--- One ranking after another, with the column `event`, if `t` is of several events.
---@param t kperf.Table
---@param weight? string
---@param rank fun(rows: kperf.Table): kperf.Table
---@return kperf.Table
local function for_each_event(t, weight, rank)
  local rankings = {}
  for i, part in ipairs(events.split(t, weight) or {}) do
    local ranking = rank(part.rows)
    local parts = schema.parts(ranking)
    local event = ranking:with("event", function()
      return part.event
    end)
    table.insert(parts, 1, { name = "event", from = event })
    rankings[i] = native.assemble(parts, {})
  end
  if not rankings[1] then
    return rank(t)
  end
  return schema.assemble(t, schema.parts(native.concat(rankings)))
end

---@param t kperf.Table
---@param keys string[]
---@param n number
---@param options table checked
---@param size string the name of the column that counts
---@return kperf.Table
local function rank_keys(t, keys, n, options, size)
  if options.inclusive then
    local totals, total = inclusive_totals(t, keys, options.weight)
    return with_percent(
      with_percent(heaviest(totals, keys, n), "self", "self", total),
      "percent",
      "weight",
      total
    )
  end
  local totals = group.run(t, keys, { tally(size, schema.counts(t)), tally("weight", options.weight) })
  totals = with_alike_merged(totals, keys, "weight", { tally(size, size), tally("weight", "weight") })
  if native.computed(totals, "weight") then
    totals = build.add(totals, "weight", totals) -- shares are of the sum of its values
  end
  return with_percent(heaviest(totals, keys, n), "percent", "weight", group.sum(totals, "weight"))
end

---@param t kperf.Table
---@param key any
---@param n any
---@param options any
---@return kperf.Table
function M.top(t, key, n, options)
  local keys = schema.require_all(t, key, "the key of t:top")
  n, options = check_ranking(t, n, options, { weight = check.string, inclusive = check.boolean }, "t:top")
  if #keys == 0 then
    errors.raise("usage", "t:top needs a key", 'as in t:top("func")')
  end
  local size, is_by_event = "count", false
  for _, name in ipairs(keys) do
    if name == "weight" or name == "percent" then
      errors.raise(
        "usage",
        ('t:top makes a column "%s" of its own'):format(name),
        "rename the key with t:select"
      )
    end
    size, is_by_event = name == "count" and "rows" or size, is_by_event or name == "event"
  end
  local function rank(rows)
    return rank_keys(rows, keys, n, options, size)
  end
  return is_by_event and rank(t) or for_each_event(t, options.weight, rank)
end

--- Warns if `func` is on no stack, since an empty ranking would look like that of a root or a leaf.
---@param t kperf.Table with stacks
---@param func string
---@param call string
local function warn_if_absent(t, func, call)
  local others = {}
  local function accepts(name)
    table.insert(others, name)
    return name == func
  end
  if #query.where(t, { { name = select(2, native.sources(t)), accepts = accepts } }) == 0 then
    table.sort(others)
    local remedy = errors.suggest(func, others, 'give the whole name, as t:top("func") shows it')
    host.warn(('%s: "%s" is on no stack\n  %s'):format(call, func, remedy))
  end
end

---@param t kperf.Table
---@param which "callers"|"callees"
---@param func any
---@param n any
---@param options any
---@return kperf.Table
function M.neighbors(t, which, func, n, options)
  schema.of(t)
  check.c_string(func, "the function of t:" .. which)
  n, options = check_ranking(t, n, options, { weight = check.string }, "t:" .. which)
  local ranking = for_each_event(t, options.weight, function(rows)
    local calls, total = query.neighbors(rows, which, func, schema.counts(t), options.weight)
    local totals = of_calls(rows, options.weight, calls, { "func", "count" })
    return with_percent(heaviest(totals, { "func" }, n), "percent", "weight", total)
  end)
  if #ranking == 0 and #t > 0 then
    warn_if_absent(t, func, "t:" .. which)
  end
  return ranking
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
    local values = query.group(t, { name }, { tally("count", counts) })
    values = query.sort(with_alike_merged(values, { name }, "count", { tally("count", "count") }), order)
    return with_percent(values, "percent", "count", group.sum(values, "count"))
  end

  local used = query.group(
    query.buckets(t, name, options.step, counts),
    { "from" },
    { tally("count", "count") }
  )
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
