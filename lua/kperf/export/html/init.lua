--- A report as one HTML file that needs no network. Tables go in as packed columns, and the
--- scripts of this folder draw them.
local check = require("kperf.check")
local cjson = require("cjson")
local describe = require("kperf.export.html.describe")
local export = require("kperf.export")
local host = require("kperf.native.host")
local listing = require("kperf.listing")
local page = require("kperf.native.page")
local schema = require("kperf.table.schema")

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

--- The Tables to show, with the inputs of a `kperf.diff`; and the two to compare, if any.
---@param tables kperf.NamedTable[]
---@return kperf.NamedTable[]
---@return kperf.Table[] pair
local function with_compared(tables)
  local list, by_name, listed = { unpack(tables) }, {}, {}
  for _, named in ipairs(tables) do
    by_name[named.name], listed[named.table] = named.table, true
  end
  if by_name.before and by_name.after then
    return list, { by_name.before, by_name.after }
  end
  for position, named in ipairs(tables) do
    local pair = { require("kperf.table.diff").inputs(named.table) }
    if pair[1] then
      list[position] = { name = named.name == "rows" and "changes" or named.name, table = named.table }
      for i, name in ipairs({ "before", "after" }) do
        list[#list + 1] = not listed[pair[i]] and { name = name, table = pair[i] } or nil
      end
      return list, pair
    end
  end
  return list, {}
end

--- Adds the text of a Table's heaviest lines, and of their neighbours, to `sources`.
---@param sources table<string, table<string, string>> by file and line
---@param t kperf.Table
local function gather_source(sources, t)
  local files = {}
  for row in t:top({ "file", "line" }, MOST_LINES):rows() do
    local path, line = row.file, row.line
    if path and line then
      files[path] = files[path] or listing.read(path) or {}
      local name = host.printable(path)
      for number = math.max(line - CONTEXT_LINES, 1), math.min(line + CONTEXT_LINES, #files[path]) do
        sources[name] = sources[name] or {}
        sources[name][tostring(number)] = host.printable(files[path][number])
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
    texts[i] = assert(host.embedded("kperf/export/" .. name .. ending))
  end
  return table.concat(texts)
end

---@param options table
---@return string
local function title_of(options)
  local program = (require("kperf").command or {})[1]
  return host.printable(options.title or program and program:match("[^/]*$") or "kperf-lua report")
end

---@param path string
---@param tables kperf.NamedTable[]
---@param options { title?: string, weight?: string, source?: boolean }
function M.save(path, tables, options)
  local blob = describe.new_blob()
  local manifest = { title = title_of(options), version = host.version, tables = {}, sources = {} }
  local shown, pair = with_compared(tables)
  for _, whole in ipairs(shown) do
    for _, named in ipairs(by_event(whole)) do
      local entry = describe.table(blob, named, options.weight)
      entry.is_before, entry.is_after = whole.table == pair[1], whole.table == pair[2]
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
