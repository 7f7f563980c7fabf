--- Probe points and their fields, for the tool `list`.
local compiler = require("kperf.internal.bpf.compiler")
local default_target = require("kperf.internal.target.default")
local points = require("kperf.internal.bpf.points")
local tables = require("kperf.internal.table")

local M = {}

local FEW = 20
local HAVE_TWO_PARTS = { tracepoint = true, uprobe = true, uretprobe = true, usdt = true }

--- Whether a word asks for probe points.
---@param word string
---@return boolean
function M.is_point(word)
  local kind = points.split(word)
  return kind ~= nil and word:lower():find("^%s*" .. kind .. ":") ~= nil
end

---@param place kperf.bpf.Place
---@return string?
local function fields_of(place)
  local is_known, fields = pcall(compiler.fields, place)
  local declarations = {}
  for i, field in ipairs(is_known and fields or {}) do
    declarations[i] = ("%s: %s"):format(field.name, field.type)
  end
  return is_known and table.concat(declarations, "; ") or nil
end

--- The points that `words` match: `name`, and `fields` if they are few or `in_full`. A word that
--- stops early, as "usdt:libc" does, matches all within.
---@param words string[]
---@param in_full boolean
---@return kperf.Table
function M.table(words, in_full)
  local target = default_target.exists() and default_target.get("list") --[[@as kperf.Target]] or nil
  local rows, seen = {}, {}
  for _, word in ipairs(words) do
    local kind, rest = points.split(word)
    local is_unchecked = (kind == "rawtp" or kind == "fentry" or kind == "fexit")
      and not rest:find("*", 1, true)
    -- Only a pattern is compared with what the kernel has.
    local suffix = is_unchecked and "*"
      or rest == "" and HAVE_TWO_PARTS[kind] and kind ~= "tracepoint" and ":*"
      or word:find(":$") and "*"
      or HAVE_TWO_PARTS[kind] and not rest:find(":") and ":*"
      or ""
    for _, place in ipairs(points.find(word .. suffix, not (target and target.recording) and target or nil)) do
      rows[#rows + 1] = not seen[place.name] and { name = place.name, place = place } or nil
      seen[place.name] = true
    end
  end
  for _, row in ipairs((in_full or #rows <= FEW) and rows or {}) do
    row.fields = fields_of(row.place)
  end
  return tables.from_rows(rows, { "name", "fields" })
end

return M
