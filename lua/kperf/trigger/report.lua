--- Tells of a hit: what met the condition, what changed, and what to store.
local export = require("kperf.internal.export")
local formats = require("kperf.internal.formats")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")
local merged = require("kperf.internal.merged")
local states = require("kperf.trace.states")

local M = {}

--- What best tells apart the rows of each kind of source.
local KEYS = { "syscall", "type", "state", "func" }

---@param rows kperf.Table
---@return string?
local function key_of(rows)
  for _, key in ipairs(KEYS) do
    if rows:has(key) then
      return key
    end
  end
end

--- One line, such as "hit 1 at 14:02:11: ipc = 0.41, for 30 ms".
---@param hit kperf.Hit
---@param values { text: string, of: fun(row: kperf.Row): number }[]
---@param keys string[] the columns that say whose row it is
---@return string
function M.headline(hit, values, keys)
  local parts = {}
  for _, value in ipairs(values) do
    local number = value.of(hit.row)
    local text = value.text == "dur" and kperf.tool.amount(number, "ns")
      or (math.abs(number) < 1000 and "%.3g" or "%.0f"):format(number)
    table.insert(parts, ("%s = %s"):format(value.text, text))
  end
  for _, key in ipairs(keys) do
    table.insert(parts, ("%s %s"):format(key, kperf.printable(tostring(hit.row[key]))))
  end
  local known, wall = pcall(kperf.wall, hit.time)
  local moment = known and os.date("%H:%M:%S", math.floor(wall)) or ("%.3f s"):format(hit.time / 1e9)
  local held = values[1].text == "dur" and "" or (", for %.0f ms"):format((hit.time - hit.since) / 1e6)
  return ("hit %d at %s: %s%s"):format(hit.number, moment, table.concat(parts, ", "), held)
end

--- Prints what differs after the condition began, or if nothing came before, what is heaviest.
---@param name string the source's
---@param before kperf.Table
---@param after kperf.Table
---@param count integer the most lines
---@param since? string what to call the time of `after`
function M.print_change(name, before, after, count, since)
  print(("%s: %d rows before it began, %d %s"):format(name, #before, #after, since or "from then on"))
  local key = key_of(after)
  before, after = states.split(before), states.split(after)
  if key and #before > 0 and #after > 0 then
    kperf.diff(before, after, key):head(count):print()
    hotspots.print_changes(before, after, count)
  elseif key and #after > 0 then
    after:top(key, count):print()
    if hotspots.has_accesses(after) then
      kperf.tool.show(
        "Loads and stores by field",
        hotspots.accesses(after, { "data_field", "source" }, count)
      )
    end
  end
end

--- Saves a hit of a trigger whose `record` is a table of sources. A format that holds one Table
--- gets the rows of `main`; the others get all, and the hit itself as `hits`.
---@param hit kperf.Hit
---@param main string
---@param path string
---@param options? kperf.SaveOptions
function M.save(hit, main, path, options)
  local extension = formats.extension(path)
  if extension ~= ".db" and extension ~= ".html" and extension ~= ".pftrace" then
    hit.table[main]:save(path, merged({ weight = export.tool_weight(path, hit.table[main]) }, options))
    return
  end
  local hits = kperf.table({ { hit.number, hit.since, hit.time } }, { "number", "since", "time" })
  local tables = merged({ hits = hits }, hit.table)
  if extension == ".html" and #hit.before[main] > 0 then
    tables.before, tables.after = hit.before[main], hit.after[main]
  end
  kperf.save(path, tables, options)
end

return M
