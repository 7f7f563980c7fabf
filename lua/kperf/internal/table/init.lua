--- Tables: what every source gives.
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local errors = require("kperf.errors")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")
local view = require("kperf.internal.table.view")

--- Rows under named columns, held in C and never changed. `#t` is the number of rows, and `t[i]`
--- is row `i` from 1, or nil. With a code address or a stack it also has `func`, `inline_func`,
--- `module`, `file` and `line`, which are worked out when first asked for.
---@class kperf.Table: userdata
---@field [integer] kperf.Row
---@operator len: integer
local Table = {}

--- Iterates over the rows: `for row in t:rows() do`.
---@return fun(): kperf.Row?
function Table:rows()
  return view.rows(self)
end

--- The names of the stored columns, in order.
---@return string[]
function Table:names()
  return { unpack(schema.of(self).names) }
end

--- Whether it has a column, stored or derived.
---@param name string
---@return boolean
function Table:has(name)
  return schema.of(self).known[name] ~= nil
end

--- A column's unit, such as "ns" or "bytes", or nil.
---@param name string
---@return string?
function Table:unit(name)
  return schema.column(self, name).unit
end

--- A column, indexed from 1, that compiled loops read at the speed of an array.
--- An index that is no row's is an error.
---@param name string
---@return kperf.Column
function Table:col(name)
  return view.column(self, name)
end

--- `rows`, `bytes`, and what its source says of it, such as `lost`. With `ip` or `stack`,
--- `unnamed` counts the rows in no known function.
---@return table<string, any>
function Table:stats()
  local own = schema.of(self)
  local stats, bytes = native.stats(self)
  stats.rows, stats.bytes, stats.elapsed = own.size, bytes, nil
  stats.unnamed = require("kperf.native.stack").unnamed(self) or stats.unnamed
  return stats
end

--- The rows that meet all conditions, or for which a function gives true. A condition is a value,
--- a list of values, or a table of `min` and `max` (inclusive), `match` (a Lua pattern) and
--- `except`: `{ comm = "xz", op = { "load", "store" }, dur = { min = "1ms" } }`.
--- A stack takes `contains` (a function, or any of a list), `match` and `except`.
---@param test table<string, any>|fun(row: kperf.Row): any
---@return kperf.Table
function Table:where(test)
  schema.of(self)
  return require("kperf.internal.table.where").where(self, test)
end

--- The rows whose `time` lies in one of `spans`: from its `time`, to just before `time + dur`.
--- A span with a `tid` holds only that thread's rows, and one with a `goroutine` only that goroutine's.
---@param spans kperf.Table|kperf.Row|table a Table of them, or one row
---@return kperf.Table
function Table:during(spans)
  return require("kperf.internal.table.time").during(self, spans)
end

--- The rows with `alloc_func`, `alloc_stack`, `alloc_size` and `alloc_offset` of the block that held
--- `addr` at `time` in the same process, or nil where none did.
---@param heap kperf.Table rows of `kperf.trace.heap`
---@return kperf.Table
function Table:allocated_by(heap)
  return require("kperf.internal.table.lifetimes").allocated_by(self, heap)
end

--- A row for each distinct key, in order, with `count` and the aggregates, such as
--- `{ total = "sum(period)", slow = "p99(dur)" }`. There are sum, min, max, mean, stddev, median,
--- pNN and distinct; they skip nil and NaN. Metrics are recomputed from their events. The keys of
--- rows that were grouped before count as often as their `count` says.
---@param keys string|string[] none makes one group of all rows
---@param aggregates? table<string, string>
---@return kperf.Table
function Table:group(keys, aggregates)
  schema.of(self)
  return require("kperf.internal.table.group").group(self, keys, aggregates)
end

---@class kperf.TopOptions
---@field weight? string the column to weigh by: `period`, else a heap's `bytes`, else `dur`, else `count`, else 1
---@field inclusive? boolean counts a row for every "func" or "module" on its stack, once each

--- The heaviest keys, with `count`, `weight` and `percent`; if inclusive, also `self`, in percent.
---@param key string|string[]
---@param n? integer all by default
---@param options? kperf.TopOptions
---@return kperf.Table
function Table:top(key, n, options)
  schema.of(self)
  return require("kperf.internal.table.summary").top(self, key, n, options)
end

--- The functions that call `func` directly, ranked as by `top`. Inlined functions are frames too,
--- and a row counts once for each of them, however deep it recurses. A name that is on no stack gets a warning.
---@param func string
---@param n? integer all by default
---@param options? { weight?: string }
---@return kperf.Table
function Table:callers(func, n, options)
  return require("kperf.internal.table.summary").neighbors(self, "callers", func, n, options)
end

--- The functions that `func` calls directly, in the same way.
---@param func string
---@param n? integer all by default
---@param options? { weight?: string }
---@return kperf.Table
function Table:callees(func, n, options)
  return require("kperf.internal.table.summary").neighbors(self, "callees", func, n, options)
end

--- A row for each [branch](branches.md) of samples with `branches`, or of SPE rows, in the order of execution:
--- `time cpu pid tid comm from to from_func to_func mispredicted cycles type`. `file` and `line` are those of `from`.
---@return kperf.Table
function Table:branches()
  schema.of(self)
  return require("kperf.native.branches").branches(self)
end

--- The same branches by source and target: `from to from_func to_func count mispredictions`.
---@return kperf.Table
function Table:edges()
  schema.of(self)
  return require("kperf.native.branches").edges(self)
end

--- The basic blocks that those branches show to have run, in the binaries that are at hand: `ip` (as in the
--- ELF file), `instructions`, `count`, and their product `executed`.
---@param options? { symbols?: string } a directory with the binaries of stored rows
---@return kperf.Table
function Table:blocks(options)
  schema.of(self)
  local symbols = check.options(options, { symbols = check.c_string }, "t:blocks").symbols
  return require("kperf.native.branches").blocks(self, symbols)
end

--- A histogram: `from`, `to` (exclusive), `count` and `percent`, by powers of two or in even steps.
--- Of a column that is not numbers: each value with `count` and `percent`.
---@param name string
---@param options? { step?: number|string }
---@return kperf.Table
function Table:hist(name, options)
  return require("kperf.internal.table.summary").hist(self, name, options)
end

--- The sum of a column, without nil and NaN. It is NaN if all values are.
---@param name string
---@return number
function Table:sum(name)
  return require("kperf.internal.table.group").sum(self, name)
end

--- Sorts by columns, descending where the name follows a "-". Equal rows keep their order, and
--- nil and NaN come last.
---@param key string|string[]
---@param ... string further keys
---@return kperf.Table
function Table:sort(key, ...)
  return require("kperf.internal.table.reshape").sort(self, ... and { key, ... } or key)
end

--- The first `n` rows.
---@param n? integer 10 by default
---@return kperf.Table
function Table:head(n)
  schema.of(self)
  return native.slice(self, 0, check.integer(0)(n or 10, "the argument of t:head"))
end

--- The last `n` rows.
---@param n? integer 10 by default
---@return kperf.Table
function Table:tail(n)
  local size = schema.of(self).size
  n = math.min(check.integer(0)(n or 10, "the argument of t:tail"), size)
  return native.slice(self, size - n, n)
end

--- Only these columns, in this order. `{ "time", name = "func" }` also renames one.
---@param names string|table
---@param ... string further names
---@return kperf.Table
function Table:select(names, ...)
  schema.of(self)
  return require("kperf.internal.table.reshape").select(self, ... and { names, ... } or names)
end

--- Adds or replaces a column, with what `fn` gives for each row.
---@param name string
---@param fn fun(row: kperf.Row): any
---@param options? { unit?: string }
---@return kperf.Table
function Table:with(name, fn, options)
  local rows = view.rows(self)
  schema.check_name(name, "the first argument of t:with")
  check.func(fn, "the second argument of t:with")
  local unit = check.options(options, { unit = check.c_string }, "t:with").unit
  local values, count = {}, 0
  for row in rows do
    count = count + 1
    values[count] = fn(row)
  end
  return build.add(self, name, build.column(name, values, count), unit)
end

---@class kperf.JoinOptions
---@field keep? boolean also keeps the rows without a match, with nil in the other's columns
---@field suffix? string for a column of the other whose name is taken; "_2" by default

--- Each row beside each row of `other` that has the same keys. A key of nil matches nothing.
---@param other kperf.Table
---@param keys string|string[]
---@param options? kperf.JoinOptions
---@return kperf.Table
function Table:join(other, keys, options)
  schema.of(self)
  return require("kperf.internal.table.reshape").join(self, other, keys, options)
end

--- The text that `print` writes, though without colour and at full width by default.
---@param options? kperf.PrintOptions
---@return string
function Table:format(options)
  schema.of(self)
  return require("kperf.internal.table.layout").format(self, options)
end

--- Writes aligned text with units and bars to `io.output()`. On a terminal it fits the width,
--- and shows only the start of a very long Table.
---@param options? kperf.PrintOptions
function Table:print(options)
  schema.of(self)
  require("kperf.internal.table.layout").print(self, options)
end

--- Writes a file in the format of its extension: .csv, .json, .folded, .svg (a flame graph), .html,
--- .pb.gz (pprof), .pftrace (Perfetto), .db (SQLite), .data (perf), .parquet, .fdata (BOLT) or .prof (clang).
--- A directory gets a new Parquet file.
--- If that fails, an older file stays as it was.
---@param path string
---@param options? kperf.SaveOptions
function Table:save(path, options)
  schema.of(self)
  require("kperf.internal.export").save(self, path, options)
end

function view.format_row(t, number)
  return require("kperf.internal.table.layout").row(t, number)
end

local class = native.metatable()
class.__metatable = "kperf.Table"
class.__newindex = view.refuse_change

---@param t kperf.Table
---@param key any
---@return any
function class.__index(t, key)
  if type(key) == "number" then
    return view.row(t, key)
  elseif not Table[key] and schema.of(t).known[key] then
    errors.raise(
      "usage",
      ('"%s" is a column, not a method'):format(key),
      ('use t:col("%s"), or t[1].%s'):format(key, key)
    )
  end
  return Table[key] or errors.unknown("method of a Table", key, check.sorted_keys(Table))
end

---@param t kperf.Table
---@return integer
function class.__len(t)
  return schema.of(t).size
end

---@param t kperf.Table
---@return string
function class.__tostring(t)
  return (t:format({ rows = 20 }):gsub("\n$", ""))
end

local M = {}

--- Builds a Table. A row has its values by name, or with `names`, by position.
---@param rows table[]
---@param names? string[] the columns, in order; by default all that occur, in order of name
---@return kperf.Table
function M.from_rows(rows, names)
  return build.from_rows(rows, names)
end

--- Whether some of `list` have periods of a clock, and others those of another event.
---@param list kperf.Table[]
---@return boolean
local function mixes_periods(list)
  local units = {}
  for _, t in ipairs(list) do
    if native.size(t) > 0 and schema.has_number(t, "period") then
      units[schema.column(t, "period").unit or ""] = true
    end
  end
  return next(units, (next(units))) ~= nil
end

--- Joins Tables end to end. A column that one lacks is nil in its rows.
---@param list kperf.Table[]
---@return kperf.Table
function M.concat(list)
  local all = build.concat(list)
  if mixes_periods(list) then
    all = schema.with_units(all, { period = "" })
  end
  -- Else a file would give all rows the host and the wall clock of one machine.
  for i = 2, #list do
    if native.stats(list[i]).recording ~= native.stats(list[1]).recording then
      return native.with_stats(all, { recording = "several" })
    end
  end
  return all
end

--- What its source says of a Table. Unlike `t:stats()` it symbolizes nothing, and so lacks `unnamed`.
---@param t kperf.Table
---@return table<string, any>
function M.source_stats(t)
  schema.of(t)
  return (native.stats(t))
end

--- What every Table has, by name.
M.methods = Table

return M
