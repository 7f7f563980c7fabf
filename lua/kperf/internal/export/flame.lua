--- A flame graph as one SVG file. Its widest frames are drawn, so that it reads as a plain image.
--- web/svg/main.js draws the others, from the call tree that lies packed in the file.
local assets = require("kperf.internal.export.web.assets")
local blobs = require("kperf.internal.export.web.blob")
local cell = require("kperf.internal.table.cell")
local events = require("kperf.internal.table.events")
local export = require("kperf.native.export")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")
local stack = require("kperf.native.stack")
local titles = require("kperf.internal.export.web.title")

local ROW_HEIGHT, TOP, BOTTOM = 18, 76, 12
-- A graph with more rows than fit a screen hangs from its root, so that it opens on the wide frames.
local SCREEN_ROWS = 36
-- Labels are first cut for a picture of this width; the script cuts them for the real one.
local ASSUMED_WIDTH, CHARACTER_WIDTH = 1200, 7.3
-- These bound the file's size: the share of a frame that it holds at all, and how many it draws.
local LEAST_SHARE, MOST_DRAWN, LONGEST_TOOLTIP = 2e-5, 600, 160

local HEAD = [[
<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%%" height="%d">
<title>%s</title>
<style>%s</style>
<rect id="page" width="100%%" height="100%%"/>
<svg id="frames" x="1%%" width="98%%" tabindex="0" role="application"
  aria-label="Flame graph. Arrows move, Enter zooms, Escape resets.">
]]

-- After the frames, so that it lies over them when the script keeps it in view.
local HEADER = [=[
</svg>
<svg id="header">
<rect width="100%%" height="74"/>
<text id="heading" x="1%%" y="26">%s</text>
<text id="summary" x="1%%" y="46">%s</text>
<foreignObject id="controls" x="50%%" y="8" width="49%%" height="30">
<div xmlns="http://www.w3.org/1999/xhtml"><button id="reset" hidden="">Reset zoom</button>
<input id="search" type="search" placeholder="Search ( / )" aria-label="Search functions"/></div>
</foreignObject>
<text id="details" aria-live="polite" x="1%%" y="66"/>
<text id="matched" x="99%%" y="54"/>
</svg>
]=]

local FRAME = '<g><title>%s\n%s</title><rect x="%.3f%%" y="%d" width="%.3f%%" height="%d" fill="%s"/>%s</g>\n'
local LABEL = '<text x="%.3f%%" dx="3" y="%d">%s</text>'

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

--- The hues of web/common/colors.js, by the module of a runtime's frames.
local LANGUAGES =
  { ["[python]"] = { 165, 215, 145 }, ["[lua]"] = { 170, 160, 220 }, ["[java]"] = { 140, 215, 180 } }

--- Warm for native code, blue for the kernel, a hue for each language, and grey without a name; the
--- same in every graph.
---@param name string
---@param kernel boolean
---@param language? integer[]
---@return string
local function color(name, kernel, language)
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
  elseif language then
    red, green, blue = language[1] + 25 * a, language[2] + 15 * a, language[3] + 25 * b
  end
  return ("#%02x%02x%02x"):format(red, green, blue)
end

--- How much a call stands for.
---@param call kperf.Row
---@param manifest { noun: string, unit?: string }
---@return string
local function amount(call, manifest)
  local text = ("%s %s%s"):format(cell.integer(call.count), manifest.noun, call.count == 1 and "" or "s")
  return manifest.unit and text .. ", " .. cell.with_unit[manifest.unit](call.weight) or text
end

---@param t kperf.Table
---@param total string
---@return string
local function summary(t, total)
  local stats = native.stats(t)
  local parts = { stats.event and stats.event .. ": " .. total or total }
  for _, name in ipairs({ "lost", "truncated" }) do
    if (tonumber(stats[name]) or 0) > 0 then
      table.insert(parts, cell.integer(stats[name] --[[@as number]]) .. " " .. name)
    end
  end
  return table.concat(parts, ", ")
end

---@param call kperf.Row
---@param start number the share to its left
---@param share number
---@param manifest table
---@return string
local function frame(call, start, share, manifest)
  local name, y = call.depth == 0 and "all" or call.func, manifest.root_y + call.depth * manifest.row_step
  local room = math.floor((share * ASSUMED_WIDTH - 6) / CHARACTER_WIDTH)
  return FRAME:format(
    xml(name, LONGEST_TOOLTIP),
    ("%.2f%%, %s"):format(100 * share, amount(call, manifest)),
    100 * start,
    y,
    100 * share,
    ROW_HEIGHT - 1,
    color(call.depth == 0 and "[all]" or name, call.kernel, LANGUAGES[call.module]),
    room >= 3 and LABEL:format(100 * start, y + ROW_HEIGHT - 5, xml(name, room)) or ""
  )
end

---@param output kperf.Output
---@param t kperf.Table
---@param options kperf.SaveOptions
function M.write(output, t, options)
  t = events.most_frequent(t, options.weight)
  local weight = options.weight or schema.weights(t)
  local all, total, is_pruned = stack.calls(t, {
    by_func = true,
    by_language = true,
    counts = schema.counts(t),
    weights = weight,
    least_share = LEAST_SHARE,
  })
  local calls = total > 0 and all or all:head(0)
  local deepest = #calls > 0 and calls:group({}, { depth = "max(depth)" })[1].depth or 0
  local stands = deepest < SCREEN_ROWS
  local unit = weight and schema.column(t, weight).unit
  local blob = blobs.new()
  local manifest = {
    calls = blob:pack(calls, { "func", "module", "depth", "kernel", "count", "weight" }),
    noun = schema.of(t).known.dur and "event" or "sample",
    unit = cell.with_unit[unit] and unit or nil,
    is_pruned = is_pruned or #calls < #all,
    root_y = TOP + (stands and deepest * ROW_HEIGHT or 0),
    row_step = stands and -ROW_HEIGHT or ROW_HEIGHT,
  }

  local title = xml(options.title or titles.of(t) or "Flame graph")
  output:write(
    HEAD:format(TOP + (deepest + 1) * ROW_HEIGHT + BOTTOM, title, assets.style({ "svg/graph.css" }))
  )
  local widest = #calls > MOST_DRAWN and calls:select("weight"):sort("-weight")[MOST_DRAWN].weight or 0
  -- A call starts where its parent does, or where its elder sibling ends.
  local next_start = { [0] = 0 }
  for call in calls:where({ weight = { min = math.min(widest * (1 + 1e-9), total / 100) } }):rows() do
    local start, share = next_start[call.depth], call.weight / total
    next_start[call.depth], next_start[call.depth + 1] = start + share, start
    output:write(frame(call, start, share, manifest))
  end
  local script = assets.script("svg/main.js"):gsub("]]>", "]]]]><![CDATA[>")
  output:write(HEADER:format(title, xml(summary(t, amount(all[1], manifest)))))
  blob:write(output, manifest)
  output:write("<script><![CDATA[\n" .. script .. "]]></script>\n</svg>\n")
end

return M
