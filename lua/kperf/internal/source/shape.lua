--- How a source's rows are split, in keys and in time. It goes into their stats, so that a Table or a
--- recording can stand in for the source.
local check = require("kperf.check")
local errors = require("kperf.errors")
local units = require("kperf.internal.units")

local M = {}

local KEY_COLUMNS = { thread = "tid", process = "pid" }
local SHORTEST_INTERVAL_NS = 1e6

--- What a `per` option may name.
M.PER = { "cpu", "core", "cluster", "socket", "node", "thread", "process", "cgroup" }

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

--- Raises unless stored rows have the interval and the keys that a source asks for.
---@param options table the source's
---@param stored table<string, string?> the facts of its rows, after any regrouping
---@param path string of their recording
function M.require_same(options, stored, path)
  local function refuse(actual, wanted, remedy)
    local cause = ('the rows of "%s" in %s are %s, so they cannot be shown %s'):format(
      options.name,
      path,
      actual,
      wanted
    )
    errors.raise("usage", cause, remedy)
  end
  -- A Table that a script has made says nothing of its shape, and is taken as it is.
  local asked, is_known = M.facts(options), stored.backend or stored.settings
  if asked.every and (stored.every or is_known) and asked.every ~= stored.every then
    local interval = options.every % 1e9 == 0 and ("%ds"):format(options.every / 1e9) or asked.every
    local remedy = not stored.every and "leave the interval out, or record again with it"
      or ("ask for %s%s"):format(stored.every, stored.backend and " or a multiple of it" or "")
    refuse(stored.every and "of " .. stored.every .. " intervals" or "totals", "every " .. interval, remedy)
  elseif asked.keys and (stored.keys or is_known) and asked.keys ~= stored.keys then
    local wanted = "per " .. table.concat(options.per, " and ")
    refuse(stored.keys and "per " .. stored.keys or "not split", wanted, "record again with that split")
  end
end

return M
