--- A Table's stacks as a profile for pprof, Parca and Pyroscope.
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local is_clock = require("kperf.internal.units").is_clock
local native = require("kperf.native.interchange")
local native_table = require("kperf.native.table")
local origin = require("kperf.internal.export.origin")
local schema = require("kperf.internal.table.schema")
local states = require("kperf.internal.table.states")
local tables = require("kperf.internal.table")

local M = {}

--- The columns that pprof can filter samples by, where a Table has them.
local LABELS = { "comm", "pid", "tid", "event", "state", "syscall", "type", "op", "source" }
-- A wait that is cut in two by state still counts once.
local FIRST_PART = "first_part"
local UNITS = { ns = "nanoseconds", bytes = "bytes" }

---@param t kperf.Table
---@param names string[]
---@param types table<kperf.ColumnType, true>
---@return string[]
local function among(t, names, types)
  local found = {}
  for _, name in ipairs(names) do
    if schema.of(t).known[name] == "stored" and types[schema.column(t, name).type] then
      table.insert(found, name)
    end
  end
  return found
end

--- The weight as pprof is to name it. Periods of unlike events don't add up, so each event gets a
--- value of its own.
---@param t kperf.Table
---@param weight string
---@return kperf.native.Part[] parts
---@return kperf.Table rows those of `t`, in the order that the parts have them
local function weight_parts(t, weight)
  local name, unit = weight == "dur" and "wall" or weight, UNITS[t:unit(weight)] or "count"
  local parts = { { name = name, from = native_table.totals(t, weight), column = weight, unit = unit } }
  if weight ~= "period" then
    return parts, t
  end
  local events = schema.of(t).known.event and t:group("event"):sort("count") or {}
  local rows, periods = {}, {}
  for i = 1, math.max(#events, 1) do
    local event = events[i] and events[i].event
    name = tostring(event or native_table.stats(t).event or "events")
    unit = is_clock(name) and UNITS.ns or "count"
    if #events < 2 then
      parts[1].name, parts[1].unit = is_clock(name) and "cpu" or name, unit
      return parts, t
    end
    rows[i] = t:where({ event = event or { except = { match = "" } } })
    parts[i] = { name = name, column = tostring(i), unit = unit }
    local own = { name = parts[i].column, from = native_table.totals(rows[i], weight), column = weight }
    periods[i] = native_table.assemble({ own }, {})
  end
  local all = tables.concat(periods)
  for _, part in ipairs(parts) do
    part.from = all
  end
  return parts, tables.concat(rows)
end

---@param t kperf.Table
---@param options kperf.SaveOptions
---@return table
local function header_of(t, options)
  local stats, notes, header = native_table.stats(t), { options.title }, {}
  for _, name in ipairs({ "lost", "truncated" }) do
    if (tonumber(stats[name]) or 0) > 0 then
      table.insert(notes, ("%d %s"):format(stats[name], name))
    end
  end
  header.comment = notes[1] and table.concat(notes, ", ")
  if schema.has_number(t, "time") and #t > 0 then
    local span = t:group({}, { first = "min(time)", last = "max(time)" })[1]
    local offset = origin.machine(t).wall_offset
    header.wall = offset and span.first and offset + span.first
    header.duration = span.first and span.last - span.first
  end
  return header
end

--- The bytes of a .pb.gz file.
---@param t kperf.Table
---@param options kperf.SaveOptions
---@param span? { wall: number, duration: number } in ns; by default that of the rows
---@return string
function M.encode(t, options, span)
  if not export.has_code(t) then
    local remedy = "save rows that have `stack` or `ip`, such as those of kperf.sample"
    errors.raise("usage", "cannot make a profile of rows without code addresses", remedy)
  end
  t = schema.counts(t) and t or states.split(t, { weight = options.weight, first = FIRST_PART })
  local labels = among(t, LABELS, { text = true, int32 = true, int64 = true })
  local chosen, counts, weights = options.weight or schema.weights(t), schema.counts(t), {}
  local weight = chosen ~= counts and chosen or nil
  local header = header_of(t, options)
  header.counts = t:has(FIRST_PART) and FIRST_PART or counts
  header.period = weight == "period" and #t > 0 and (t:sum(weight) or 0) / (counts and t:sum(counts) or #t)
    or nil
  if weight then
    weights, t = weight_parts(t, weight)
  end
  if span then
    header.wall, header.duration = span.wall, span.duration
  end
  local label_columns = native_table.assemble(schema.parts(t, labels), {})
  return native.pprof(t, native_table.assemble(weights, {}), label_columns, header)
end

---@param path string
---@param named kperf.NamedTable[] one
---@param options kperf.SaveOptions
function M.save(path, named, options)
  export.write(path, function(output)
    output:write(M.encode(named[1].table, options))
  end)
end

return M
