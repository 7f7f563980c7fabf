--- A report as one HTML file that needs no network. Tables go in as packed columns, and the
--- scripts of this folder draw them.
local check = require("kperf.check")
local cjson = require("cjson")
local describe = require("kperf.internal.export.html.describe")
local export = require("kperf.internal.export")
local host = require("kperf.native.host")
local listing = require("kperf.internal.listing")
local native = require("kperf.native.table")
local page = require("kperf.native.page")
local schema = require("kperf.internal.table.schema")

-- In the order in which they build on each other.
local SCRIPTS = {
  "matcher",
  "html/dom",
  "html/format",
  "html/data",
  "html/grid",
  "html/calls",
  "html/colors",
  "html/flame",
  "html/functions",
  "html/latency",
  "html/counters",
  "html/lanes",
  "html/timeline",
  "html/rows",
  "html/main",
}
local STYLES = { "html/theme", "html/page", "html/tables", "html/graphs" }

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
<script id="data" type="text/plain" data-manifest-size="%d">]]

local CONTEXT_LINES, MOST_LINES = 3, 5000

local M = {}

---@type table<string, kperf.Check>
M.options = { source = check.boolean }

--- `t`, with its first column of stacks under the name that gives it functions.
---@param t kperf.Table
---@return kperf.Table
local function with_stack(t)
  local parts = schema.parts(t)
  for _, part in ipairs(t:has("stack") and {} or parts) do
    if t:has(part.name) and schema.column(t, part.name).type == "stack" then
      part.column, part.name = part.name, "stack"
      return schema.inherit(schema.assemble(t, parts), t)
    end
  end
  return t
end

--- Shares of different events can't be added, so each event becomes a Table of its own.
---@param named kperf.NamedTable
---@return kperf.NamedTable[]
local function by_event(named)
  local t = named.table
  local is_sampled = t:has("period") and t:has("event") and schema.column(t, "event").type == "text"
  local events = is_sampled and t:group("event")
  if not events or #events < 2 then
    return { named }
  end
  local parts = {}
  for row in events:rows() do
    local rows = t:where({ event = row.event or { except = { match = "" } } })
    table.insert(parts, { name = ("%s: %s"):format(named.name, row.event or "no event"), table = rows })
  end
  return parts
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
    local a, b = require("kperf.internal.table.diff").inputs(named.table)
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

---@param names string[]
---@param ending string
---@return string
local function joined(names, ending)
  local texts = {}
  for i, name in ipairs(names) do
    texts[i] = assert(host.embedded("kperf/internal/export/" .. name .. ending))
  end
  return table.concat(texts)
end

--- The name of the recording or the program that the rows are from.
---@param t kperf.Table
---@return string
local function default_title(t)
  local path = native.stats(t).recording or (require("kperf").command or {})[1]
  return path and tostring(path):match("[^/]+$") or "kperf-lua report"
end

---@param path string
---@param tables kperf.NamedTable[]
---@param options { title?: string, weight?: string, source?: boolean }
function M.save(path, tables, options)
  local blob = describe.new_blob()
  local manifest = {
    title = host.printable(options.title or default_title(tables[1].table)),
    version = host.version,
    tables = {},
    sources = {},
  }
  local shown, before, after = with_compared(tables)
  for _, whole in ipairs(shown) do
    for _, named in ipairs(by_event({ name = whole.name, table = with_stack(whole.table) })) do
      local entry = describe.table(blob, named, options.weight)
      entry.is_before, entry.is_after = whole == before, whole == after
      table.insert(manifest.tables, entry)
      if entry.lines and options.source ~= false then
        gather_source(manifest.sources, named.table)
      end
    end
  end

  local json = cjson.new()
  json.encode_invalid_numbers("null")
  local text = json.encode(manifest)
  export.write(path, function(output)
    local title = manifest.title:gsub("[<>&]", { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;" })
    output:write(HEAD:format(title, joined(STYLES, ".css"), #text))
    output:write(page.embed(text .. table.concat(blob.parts)))
    output:write("</script>\n<script>\n" .. joined(SCRIPTS, ".js") .. "</script>\n</body>\n</html>\n")
  end)
end

return M
