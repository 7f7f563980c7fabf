--- How a source's rows are split, in keys and in time. It goes into their stats, so that a Table or a
--- recording can stand in for the source.
local check = require("kperf.check")
local host = require("kperf.native.host")
local units = require("kperf.internal.units")

local M = {}

local KEY_COLUMNS = { thread = "tid", process = "pid" }
local SHORTEST_INTERVAL_NS = 1e6

--- What a `per` option may name.
M.PER = { "cpu", "core", "socket", "node", "thread", "process", "cgroup" }

---@type kperf.Check
function M.check_every(value, what)
  local interval = units.duration(value, what)
  return interval >= SHORTEST_INTERVAL_NS and interval or check.refuse(what, "at least 1ms", value)
end

--- The columns that a `per` option names.
---@param per string[]
---@return string[]
function M.columns(per)
  local columns = {}
  for i, key in ipairs(per) do
    columns[i] = KEY_COLUMNS[key] or key
  end
  return columns
end

--- What a source with these options says of its shape.
---@param options table
---@param keys? string[] its key columns, if no `per` gives them
---@return { keys: string?, every: string? }
function M.facts(options, keys)
  keys = keys and { unpack(keys) } or M.columns(options.per or {})
  table.sort(keys)
  return {
    keys = keys[1] and table.concat(keys, ","),
    every = options.every and ("%gms"):format(options.every / 1e6),
  }
end

--- The key columns that stats name.
---@param stats table<string, any>
---@return string[]
function M.keys(stats)
  local keys = {}
  for key in tostring(stats.keys or ""):gmatch("[^,]+") do
    table.insert(keys, key)
  end
  return keys
end

--- Tells a script that it gets other rows than it asks for.
---@param options table the source's
---@param stored table<string, string?> the facts of its rows in a .db
function M.warn_of_differences(options, stored)
  local asked, differences = M.facts(options), {}
  -- A Table that a script has made says nothing of its shape; counts, which name a backend, do.
  if asked.every and (stored.every or stored.backend) and asked.every ~= stored.every then
    local actual = stored.every and ("every %s, not"):format(stored.every) or "totals, not every"
    table.insert(differences, actual .. " " .. asked.every)
  end
  if asked.keys and (stored.keys or stored.backend) and asked.keys ~= stored.keys then
    local actual = stored.keys and ("per %s, not"):format(stored.keys) or "not split per"
    table.insert(differences, actual .. " " .. asked.keys)
  end
  if differences[1] then
    local cause = ("%s: the stored rows are %s"):format(options.name, table.concat(differences, "; "))
    host.warn(cause .. "\n  in that respect they are read as they were recorded")
  end
end

return M
