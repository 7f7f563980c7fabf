--- A report as one HTML file that needs no network. Tables go in as packed columns, and the
--- scripts of web/report draw them.
local address = require("kperf.internal.address")
local assets = require("kperf.internal.export.web.assets")
local blobs = require("kperf.internal.export.web.blob")
local check = require("kperf.check")
local code = require("kperf.native.code")
local describe = require("kperf.internal.export.html.describe")
local diff = require("kperf.internal.table.diff")
local events = require("kperf.internal.table.events")
local export = require("kperf.internal.export")
local host = require("kperf.native.host")
local listing = require("kperf.internal.listing")
local native_table = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")
local states = require("kperf.internal.table.states")
local titles = require("kperf.internal.export.web.title")

local STYLES = {
  "report/styles/theme.css",
  "report/styles/page.css",
  "report/styles/tables.css",
  "report/styles/graphs.css",
}

-- Nothing of the user's is markup: the title is escaped, and all else lies in the base64.
local HEAD = [[
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
<style>
%s</style>
</head>
<body>
<noscript>This report needs JavaScript.</noscript>
]]

local CONTEXT_LINES, MOST_LINES = 3, 5000
local MOST_DISASSEMBLED = 30
-- Past this many calls in all, a second tree of them would make a page slow to open.
local MOST_CALLS_TO_INLINE = 200000

local M = {}

---@type table<string, kperf.Check>
M.options = { source = check.boolean }

--- `t`, with the stacks that give it its functions under the name that the page knows them by.
---@param t kperf.Table
---@return kperf.Table
local function with_stack(t)
  local name = select(2, native_table.sources(t))
  if not name or t:has("stack") then
    return t
  end
  local parts = schema.parts(t)
  for _, part in ipairs(parts) do
    if part.name == name then
      part.column, part.name = name, "stack"
    end
  end
  return schema.assemble(t, parts)
end

--- Shares of different events can't be added, so each event becomes a Table of its own.
---@param named kperf.NamedTable
---@return kperf.NamedTable[]
local function by_event(named)
  local parts = {}
  for i, part in ipairs(events.split(named.table) or {}) do
    parts[i] = { name = ("%s: %s"):format(named.name, part.event or "no event"), table = part.rows }
  end
  return parts[1] and parts or { named }
end

--- A wait can have time in two states. So waits are shown whole, with the state that they began in under
--- another name, and again cut where their threads were woken.
---@param named kperf.NamedTable
---@param weight? string
---@return { name: string, table: kperf.Table, is_repeat?: boolean }[]?
local function by_state(named, weight)
  local t = named.table
  local cut = not schema.counts(t) and states.split(t, { weight = weight }) or t
  if cut == t then
    return nil
  end
  local parts = schema.parts(t)
  for _, part in ipairs(parts) do
    if part.name == "state" then
      part.column, part.name = "state", "began_as"
    end
  end
  return {
    { name = named.name, table = schema.assemble(t, parts) },
    { name = named.name .. " by state", table = cut, is_repeat = true },
  }
end

--- The entry of `list` that is to be one side of the difference graph. It is added if need be.
---@param list kperf.NamedTable[]
---@param side "before"|"after"
---@param t kperf.Table
---@param other? kperf.NamedTable
---@return kperf.NamedTable
local function side_in(list, side, t, other)
  for _, named in ipairs(list) do
    if named.table == t and named ~= other then
      return named
    end
  end
  table.insert(list, { name = side, table = t })
  return list[#list]
end

--- The Tables to show, with the inputs of a `kperf.diff`; and the two of them to compare, if any.
---@param tables kperf.NamedTable[]
---@return kperf.NamedTable[]
---@return kperf.NamedTable? before
---@return kperf.NamedTable? after
local function with_compared(tables)
  local list, by_name = { unpack(tables) }, {}
  for _, named in ipairs(tables) do
    by_name[named.name] = named
  end
  if by_name.before and by_name.after then
    return list, by_name.before, by_name.after
  end
  for position, named in ipairs(tables) do
    local a, b = diff.inputs(named.table)
    if a and b then
      list[position] = { name = named.name == "rows" and "changes" or named.name, table = named.table }
      local before = side_in(list, "before", a)
      return list, before, side_in(list, "after", b, before)
    end
  end
  return list
end

--- Adds the text of a Table's heaviest lines, and of their neighbours, to `sources`.
---@param sources table<string, table<string, string>> by file and line
---@param t kperf.Table
local function gather_source(sources, t)
  local read = listing.reader(t)
  for row in t:top({ "file", "line" }, MOST_LINES):rows() do
    local path, line = row.file, row.line
    if path and line then
      local name, text = host.printable(path), read(path)
      for number = math.max(line - CONTEXT_LINES, 1), math.min(line + CONTEXT_LINES, #text) do
        sources[name] = sources[name] or {}
        sources[name][tostring(number)] = host.printable(text[number])
      end
    end
  end
end

--- The instructions of a Table's heaviest functions, and the position among them of each row in one.
---@param blob kperf.PageBlob
---@param t kperf.Table
---@return table code
local function disassembly(blob, t)
  local funcs, printable = {}, {}
  for row in t:top("func", MOST_DISASSEMBLED):rows() do
    funcs[#funcs + 1] = row.func
    printable[#printable + 1] = row.func and host.printable(row.func)
  end
  local instructions, positions = code.around(t:where({ func = funcs }))
  -- Where there is no instruction, `ip` is a run-time address, such as the kernel's.
  local readable = instructions:with("address", function(row)
    return row.instruction and address.hex(row.ip)
  end)
  return {
    funcs = printable,
    instructions = blob:pack(readable, { "address", "instruction", "func" }),
    positions = blob:pack(positions, { "position" }),
  }
end

--- Gives every call tree a second one with inlined functions, or none, so that they stay comparable.
---@param blob kperf.PageBlob
---@param entries table[]
---@param tables kperf.Table[] the one of each entry
local function add_inlined(blob, entries, tables)
  local size, has_lines = 0, false
  for _, entry in ipairs(entries) do
    size, has_lines = size + (entry.calls and entry.calls.tree.size or 0), has_lines or entry.lines
  end
  for i, entry in ipairs(has_lines and size <= MOST_CALLS_TO_INLINE and entries or {}) do
    entry.inlined = entry.calls and describe.calls(blob, tables[i], true)
  end
end

---@param path string
---@param tables kperf.NamedTable[]
---@param options { title?: string, weight?: string, source?: boolean }
function M.save(path, tables, options)
  local blob, heading = blobs.new(), options.title
  for _, named in ipairs(tables) do
    heading = heading or titles.of(named.table)
  end
  local manifest = {
    title = host.printable(heading or "kperf-lua report"),
    version = host.version,
    tables = {},
    sources = options.source and {} or nil,
  }
  local described = {}
  local shown, before, after = with_compared(tables)
  for _, whole in ipairs(shown) do
    local given = { name = whole.name, table = with_stack(whole.table) }
    for _, named in ipairs(by_state(given, options.weight) or by_event(given)) do
      local entry = describe.table(blob, named, options.weight)
      entry.is_before = whole == before and not named.is_repeat
      entry.is_after = whole == after and not named.is_repeat
      table.insert(manifest.tables, entry)
      table.insert(described, named.table)
      if options.source and entry.lines then
        gather_source(manifest.sources, named.table)
      end
      if options.source and entry.calls then
        entry.code = disassembly(blob, named.table)
      end
    end
  end
  add_inlined(blob, manifest.tables, described)

  export.write(path, function(output)
    local title = manifest.title:gsub("[<>&]", { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;" })
    output:write(HEAD:format(title, assets.style(STYLES)))
    blob:write(output, manifest)
    output:write("<script>\n" .. assets.script("report/main.js") .. "</script>\n</body>\n</html>\n")
  end)
end

return M
