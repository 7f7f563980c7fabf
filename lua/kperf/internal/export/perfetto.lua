--- Tables as a Perfetto trace: samples, counter tracks or slices, by the columns that each has.
local buckets = require("kperf.internal.table.buckets")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local host = require("kperf.native.host")
local native = require("kperf.native.interchange")
local native_table = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")
local states = require("kperf.internal.table.states")

local M = {}

--- Numbers that tell counters apart. So does any text.
local KEYS = { cpu = true, core = true, cluster = true, socket = true, node = true, pid = true, tid = true }
--- These say which track a row is on, and where.
local PLACING = { time = true, dur = true, pid = true, tid = true, comm = true }
--- A slice is called by the first of these that a Table has.
local TITLES = { "name", "syscall", "type", "state", "event" }

---@param t kperf.Table
---@param names string[]
---@return kperf.Table
local function columns(t, names)
  return native_table.assemble(schema.parts(t, names), {})
end

--- Calls `visit` with the rows of each distinct key.
---@param t kperf.Table
---@param keys string[]
---@param visit fun(rows: kperf.Table)
local function each_group(t, keys, visit)
  ---@param rows kperf.Table
  ---@return kperf.Table
  local function groups_of(rows)
    return columns(rows, { "time", unpack(keys) }):group(keys, { ["row count"] = "count()" })
  end
  -- Rows mostly come in order of time, and then a lone group needs no copy.
  if #t > 0 and #groups_of(t) == 1 then
    visit(t:sort("time"))
    return
  end
  local order = { unpack(keys) }
  table.insert(order, "time")
  local sorted, done = t:sort(order), 0
  for group in groups_of(sorted):rows() do
    visit(native_table.slice(sorted, done, group["row count"]))
    done = done + group["row count"]
  end
end

---@param t kperf.Table
---@return boolean
local function is_counters(t)
  local own = schema.of(t)
  if own.known.coverage or next(own.traits.defaults) then
    return true
  end
  for _, name in ipairs(own.names) do
    if name == "dur" or not schema.has_number(t, name) then
      return false
    end
  end
  return #own.names > 1
end

---@param trace kperf.PerfettoTrace
---@param output kperf.Output
---@param t kperf.Table
---@param prefix? string tells its tracks from those of another Table
local function write_counters(trace, output, t, prefix)
  local keys, values = {}, {}
  for _, name in ipairs(schema.of(t).names) do
    local is_key = KEYS[name]
      or schema.column(t, name).type == "text" and not buckets.unit(schema.column(t, name))
    if is_key and not (name == "comm" and (schema.of(t).known.tid or schema.of(t).known.pid)) then
      table.insert(keys, name)
    elseif not PLACING[name] and schema.has_number(t, name) then
      table.insert(values, name)
    end
  end
  each_group(t, keys, function(rows)
    local words = { prefix }
    for _, key in ipairs(keys) do
      if key ~= "pid" and key ~= "tid" then
        table.insert(words, ("%s %s"):format(key, host.printable(tostring(rows[1][key]))))
      end
    end
    local suffix = words[1] and (" (%s)"):format(table.concat(words, ", ")) or ""
    trace:counters(output, suffix, rows, columns(rows, values))
  end)
end

---@param trace kperf.PerfettoTrace
---@param output kperf.Output
---@param name string
---@param t kperf.Table
local function write_slices(trace, output, name, t)
  local title, details = nil, {}
  for _, column in ipairs(TITLES) do
    title = title or schema.of(t).known[column] and schema.column(t, column).type == "text" and column or nil
  end
  for _, column in ipairs(schema.of(t).names) do
    details[#details + 1] = not PLACING[column] and column ~= title and column or nil
  end
  local sorted = t:sort(schema.has_number(t, "dur") and { "time", "-dur" } or "time")
  trace:slices(output, name, sorted, columns(sorted, details), title)
end

---@param path string
---@param named kperf.NamedTable
local function require_times(path, named)
  local t = named.table
  if not schema.has_number(t, "time") then
    local cause = ('cannot save "%s" in %s: its rows have no `time`'):format(named.name, path)
    errors.raise("usage", cause, "a trace shows rows on a time line: save them before grouping")
  end
  local untimed = #t - #t:select({ "time" }):where({ time = { min = 0, max = 2 ^ 62 } })
  if untimed > 0 then
    host.warn(
      ('%s lacks the %d rows of "%s" whose time is missing or negative'):format(path, untimed, named.name)
    )
  end
end

---@param path string
---@param tables kperf.NamedTable[]
function M.save(path, tables)
  local counted = 0
  for _, named in ipairs(tables) do
    require_times(path, named)
    counted = counted + (is_counters(named.table) and 1 or 0)
  end
  export.write(path, function(output)
    local trace = native.perfetto()
    for _, named in ipairs(tables) do
      local name, t = named.name, named.table
      if is_counters(t) then
        write_counters(trace, output, t, counted > 1 and name or nil)
      elseif export.has_code(t) and not schema.of(t).known.dur then
        each_group(t, { schema.of(t).known.event and "event" or nil }, function(rows)
          trace:samples(output, tostring(schema.of(t).known.event and rows[1].event or name), rows)
        end)
      else
        write_slices(trace, output, name, states.split(t))
      end
    end
  end)
end

return M
