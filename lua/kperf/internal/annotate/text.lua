--- Annotated lines and instructions as text.
local address = require("kperf.internal.address")
local cell = require("kperf.internal.table.cell")
local check = require("kperf.check")
local export = require("kperf.native.export")
local layout = require("kperf.internal.table.layout")
local listing = require("kperf.internal.listing")

---@class kperf.ListingOptions
---@field context? integer how many lines or instructions to show around each sampled one; all by default
---@field width? integer in cells; that of the terminal by default
---@field color? boolean by default on a terminal, unless NO_COLOR is set

---@alias kperf.ListingWriter fun(style: string?, margin: string, text: string)

local OPTIONS = { context = check.integer(0), width = check.integer(10), color = check.boolean }
local STYLES = { heading = "\27[1m", hot = "\27[1;31m", warm = "\27[33m", quiet = "\27[2m" }
local HOT_PERCENT, WARM_PERCENT = 10, 1

local M = {}

---@param t kperf.Table
---@param percent string
---@param count string
---@param latency string
---@return string
local function margin(t, percent, count, latency)
  return ("%7s %9s"):format(percent, count) .. (t:has("latency") and ("%9s"):format(latency) or "") .. "  "
end

--- The style and the margin of a row.
---@param t kperf.Table
---@param row kperf.Row
---@return string? style
---@return string margin
local function figures(t, row)
  if row.count == 0 then
    return nil, margin(t, "", "", "")
  end
  local latency = t:has("latency") and row.latency
  local mean = latency and latency == latency and ("%.1f"):format(latency) or "-"
  local style = row.percent >= HOT_PERCENT and "hot" or row.percent >= WARM_PERCENT and "warm" or nil
  return style, margin(t, cell.with_unit["%"](row.percent), cell.integer(row.count), mean)
end

--- Whether a row within `context` of this one was sampled.
---@param counts kperf.Column
---@param number integer
---@param context integer
---@return boolean
local function is_near_a_sample(counts, number, context)
  for near = math.max(number - context, 1), math.min(number + context, #counts) do
    if counts[near] > 0 then
      return true
    end
  end
  return false
end

--- The rows within `context` of a sampled one.
---@param t kperf.Table with `count`
---@param context integer
---@return kperf.Table
function M.near_samples(t, context)
  local counts, number = t:col("count"), 0
  return t:where(function()
    number = number + 1
    return is_near_a_sample(counts, number, context)
  end)
end

---@param t kperf.Table
---@param write kperf.ListingWriter
local function write_lines(t, write)
  local blank, previous = margin(t, "", "", ""), nil
  for row in t:rows() do
    if row.file and not (previous and previous.file == row.file) then
      write(
        "heading",
        blank,
        row.file .. (row.source and "" or " (no text: not found here, or it may have changed)")
      )
    elseif previous and row.source and row.line > previous.line + 1 then
      write("quiet", blank, "   ...")
    end
    local style, numbers = figures(t, row)
    local text = row.line and ("%6d  %s"):format(row.line, row.source or "")
    write(style, numbers, text or "(no line information: build with -g, or install the debug files)")
    previous = row
  end
end

--- Instructions, each run under the source line that it came from.
---@param t kperf.Table
---@param write kperf.ListingWriter
---@param context? integer
local function write_instructions(t, write, context)
  local blank, read = margin(t, "", "", ""), listing.reader(t)
  local heading, place, skipped = nil, nil, 0
  local function note_skipped()
    if skipped > 0 then
      write("quiet", blank, ("  ... %s without samples"):format(cell.integer(skipped)))
      skipped, place = 0, nil
    end
  end
  local function write_row(row)
    local title = ("%s in %s"):format(row.func, row.module)
    if title ~= heading then
      write("heading", blank, title .. (row.instruction and "" or " (its code is not at hand)"))
    end
    note_skipped()
    local here = row.file and row.line and ("%s:%d"):format(row.file:match("[^/]*$"), row.line)
    if here and here ~= place then
      local inlined = row.inline_func ~= row.func and (" (%s)"):format(row.inline_func) or ""
      write(
        "quiet",
        blank,
        ("%s%s  %s"):format(here, inlined, (read(row.file)[row.line] or ""):match("^%s*(.*)"))
      )
    end
    heading, place = title, here
    local style, numbers = figures(t, row)
    write(style, numbers, ("  %s  %s"):format(address.hex(row.ip), row.instruction or ""))
  end
  local function is_shown(number)
    return not context or number < 1 or number > #t or is_near_a_sample(t:col("count"), number, context)
  end
  for number = 1, #t do
    -- A note would take as much room as a lone instruction.
    if is_shown(number) or is_shown(number - 1) and is_shown(number + 1) then
      write_row(t[number])
    else
      skipped = skipped + 1
    end
  end
  note_skipped()
end

---@param t kperf.Table
---@param given? kperf.ListingOptions
---@return string
function M.format(t, given)
  local options, lines = layout.for_terminal(check.options(given, OPTIONS, "annotate.format")), {}
  ---@type kperf.ListingWriter
  local function write(style, numbers, text)
    local line = export.printable((numbers .. text):match("^.*%S") or "", options.width)
    table.insert(lines, options.color and style and STYLES[style] .. line .. "\27[0m\n" or line .. "\n")
  end
  local has_code = t:has("instruction")
  write("heading", margin(t, "percent", "count", "latency"), has_code and "instruction" or "source")
  if has_code then
    write_instructions(t, write, options.context)
  else
    write_lines(options.context and M.near_samples(t, options.context) or t, write)
  end
  return table.concat(lines)
end

return M
