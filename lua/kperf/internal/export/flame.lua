--- A flame graph as one SVG file. It reads well as a plain image; flame.js adds zoom and search.
local cell = require("kperf.internal.table.cell")
local export = require("kperf.native.export")
local host = require("kperf.native.host")
local schema = require("kperf.internal.table.schema")
local stack = require("kperf.native.stack")

local ROW_HEIGHT, TOP, BOTTOM = 18, 76, 12
-- A graph with more rows than fit a screen hangs from its root, so that it opens on the wide frames.
local SCREEN_ROWS = 36
-- Labels are first cut for a picture of this width; the script cuts them for the real one.
local ASSUMED_WIDTH, CHARACTER_WIDTH = 1200, 7.3
-- Narrower frames are left out, which bounds the file's size.
local LEAST_SHARE = 1e-4

local HEAD = [[
<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%%" height="%d">
<title>%s</title>
<style>%s</style>
<rect id="page" width="100%%" height="100%%"/>
<svg id="frames" x="1%%" width="98%%">
]]

-- After the frames, so that it lies over them when the script keeps it in view.
local TAIL = [=[
</svg>
<svg id="header">
<rect width="100%%" height="74"/>
<text id="heading" x="1%%" y="26">%s</text>
<text id="summary" x="1%%" y="46">%s</text>
<foreignObject id="controls" x="50%%" y="8" width="49%%" height="30">
<div xmlns="http://www.w3.org/1999/xhtml"><button id="reset" hidden="">Reset zoom</button>
<input id="search" type="search" placeholder="Search ( / )" aria-label="Search functions"/></div>
</foreignObject>
<text id="details" x="1%%" y="66"/>
<text id="matched" x="99%%" y="54"/>
</svg>
<script><![CDATA[
%s]]></script>
</svg>
]=]

local FRAME = '<g data-depth="%d" data-x="%.12f" data-width="%.12f"><title>%s\n%s</title>'
  .. '<rect x="%.4f%%" y="%d" width="%.4f%%" height="%d" fill="%s"/>'
  .. '<text x="%.4f%%" dx="3" y="%d">%s</text></g>\n'

local ENTITIES = { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;", ['"'] = "&quot;" }

local M = {}

---@param bytes string
---@param max_width? integer
---@return string
local function xml(bytes, max_width)
  -- XML also bars U+FFFE and U+FFFF.
  return (
    export.printable(bytes, max_width):gsub('[<>&"]', ENTITIES):gsub("\239\191[\190\191]", "\239\191\189")
  )
end

--- Warm for user code, blue for the kernel and grey without a name; the same in every graph.
---@param name string
---@param kernel boolean
---@return string
local function color(name, kernel)
  local hash = 0
  for i = 1, #name do
    hash = (hash * 131 + name:byte(i)) % 65521
  end
  local a, b = hash % 251 / 251, hash % 17 / 17
  local red, green, blue = 240 + 15 * b, 130 + 85 * a, 75 + 35 * b
  if kernel then
    red, green, blue = 120 + 45 * a, 175 + 30 * a, 225 + 25 * b
  elseif name:find("^%[%a+%]$") or name:find("%+0x%x+$") then
    red, green, blue = 195 + 20 * a, 192 + 20 * a, 186 + 20 * a
  end
  return ("#%02x%02x%02x"):format(red, green, blue)
end

--- A function that says how much a call stands for.
---@param t kperf.Table
---@param weight? string
---@return fun(call: kperf.Row): string
local function amounts(t, weight)
  local noun = schema.of(t).known.dur and "event" or "sample"
  local with_unit = weight and cell.with_unit[schema.column(t, weight).unit]
  return function(call)
    local text = ("%s %s%s"):format(cell.integer(call.count), noun, call.count == 1 and "" or "s")
    return with_unit and text .. ", " .. with_unit(call.weight) or text
  end
end

---@param t kperf.Table
---@param amount string
---@return string
local function summary(t, amount)
  local stats = require("kperf.native.table").stats(t)
  local parts = { stats.event and stats.event .. ": " .. amount or amount }
  for _, name in ipairs({ "lost", "truncated" }) do
    if (tonumber(stats[name]) or 0) > 0 then
      table.insert(parts, cell.integer(stats[name] --[[@as number]]) .. " " .. name)
    end
  end
  return table.concat(parts, ", ")
end

---@param output kperf.Output
---@param t kperf.Table
---@param options kperf.SaveOptions
function M.write(output, t, options)
  local weight = options.weight or schema.weights(t)
  local calls, total = stack.calls(t, { by_func = true, counts = schema.counts(t), weights = weight })
  local amount = amounts(t, weight)

  -- A call starts where its parent does, or where its elder sibling ends.
  local drawn, next_start, deepest = {}, { [0] = 0 }, 0
  for call in calls:rows() do
    local depth, share = call.depth, total > 0 and call.weight / total or 0
    local start = next_start[depth]
    next_start[depth], next_start[depth + 1] = start + share, start
    if share >= LEAST_SHARE then
      table.insert(drawn, { call = call, start = start, share = share })
      deepest = math.max(deepest, depth)
    end
  end

  local height = TOP + (deepest + 1) * ROW_HEIGHT + BOTTOM
  local title = xml(options.title or "Flame graph")
  local style = host.embedded("kperf/internal/export/flame.css")
  output:write(HEAD:format(height, title, style))
  for _, frame in ipairs(drawn) do
    local call, left, width = frame.call, 100 * frame.start, 100 * frame.share
    local name = call.depth == 0 and "all" or call.func
    local y = TOP + (deepest < SCREEN_ROWS and deepest - call.depth or call.depth) * ROW_HEIGHT
    local room = math.floor((frame.share * ASSUMED_WIDTH - 6) / CHARACTER_WIDTH)
    output:write(
      FRAME:format(
        call.depth,
        frame.start,
        frame.share,
        xml(name),
        ("%.2f%%, %s"):format(width, amount(call)),
        left,
        y,
        width,
        ROW_HEIGHT - 1,
        color(call.depth == 0 and "[all]" or name, call.kernel),
        left,
        y + ROW_HEIGHT - 5,
        room >= 3 and xml(name, room) or ""
      )
    )
  end
  local script = host.embedded("kperf/internal/export/matcher.js")
    .. host.embedded("kperf/internal/export/flame.js")
  output:write(TAIL:format(title, xml(summary(t, amount(calls[1]))), script))
end

return M
