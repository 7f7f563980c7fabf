--- Lists and searches the events, categories and metrics that can be counted.
local kperf = require("kperf")

local COLUMNS = { "kind", "name", "category", "description", "unit", "available", "detail" }

local tool = kperf.tool.new({
  about = [[
Lists what can be counted. Each WORD must occur in the name, category or description; with * or ? it
must match a whole name. A WORD like tracepoint:*, rawtp:*, kprobe:*, fentry:*, uprobe:FILE or
usdt:FILE lists probe points, with their fields if they are few.]],
  examples = [[
   kperf-lua list miss
   kperf-lua list 'sched:*'
   kperf-lua list --cpu neoverse-n2 -k metric
   kperf-lua list 'tracepoint:syscalls:*_read'
   kperf-lua list 'uprobe:libc:*alloc']],
  shared = "load only output",
  options = {
    word = { position = 1, list = true, help = "What to search for." },
    kind = {
      short = "k",
      choices = { "event", "metric", "category", "device" },
      help = "List only these kinds.",
    },
    cpu = { help = "Describe another CPU, such as zen5 or graviton3." },
    unavailable = { short = "u", default = false, help = "Also list what this machine cannot count." },
    verbose = {
      short = "v",
      default = false,
      help = "Also show encodings, the events of metrics, and all fields.",
    },
    output = { help = "Save the list as .csv, .json or .db instead." },
  },
})
local options, matches = tool.options, kperf.tool.matches
local saves = options.output[1] ~= nil
if saves then
  tool:refuse("verbose", "with -o, which saves all details")
end

local points = kperf.tool.probe_points(options.word, options.verbose or saves or tool.only.fields ~= nil)
if points then
  tool:refuse("kind cpu load unavailable", "on probe points")
  points = tool:filter(points)
  tool:save(points)
  for row in points:head(saves and 0 or #points):rows() do
    print(kperf.printable(row.name))
    for field in (row.fields or ""):gmatch("[^; ][^;]*") do
      print("    " .. kperf.printable(field))
    end
  end
  return
elseif kperf.tool.has_target() then
  local remedy = "leave it out; --cpu describes another CPU"
  require("kperf.errors").raise("usage", "list takes a target only to find probe points in it", remedy)
elseif options.cpu then
  tool:refuse("unavailable", "with --cpu, which lists all")
end

-- Each loop from here on is too short to repay compiling.
jit.off()

local directory = kperf.directory({ cpu = options.cpu, load = options.load })
local shows_all = options.unavailable or options.cpu

---@param row table
---@return boolean
local function is_wanted(row)
  local text = table.concat({ row.name, row.category or "", row.description or "" }, "\n"):lower()
  for _, word in ipairs(options.word) do
    local is_pattern = word:find("[*?]")
    if
      is_pattern and not matches(word, row.name) or not is_pattern and not text:find(word:lower(), 1, true)
    then
      return false
    end
  end
  return true
end

---@param row table
---@return boolean
local function is_available(row)
  local category = row.kind == "category" and assert(directory:category(row.uid))
  for _, name in ipairs(category and category.counters or {}) do
    if assert(directory:counter(row.name .. ":" .. name)).available then
      return true
    end
  end
  for _, name in ipairs(category and category.metrics or {}) do
    if assert(directory:metric(name)).available then
      return true
    end
  end
  return not category and row.available ~= false
end

---@param row table
---@return string?
local function detail_of(row)
  if row.kind == "device" then
    return ("type %s on CPUs %s"):format(row.type, row.cpus)
  elseif row.kind == "event" and row.config then
    return ("type %d, config 0x%x"):format(row.type, assert(directory:counter(row.uid)).config)
  end
  return row.events
end

local found, unavailable, tracepoints = {}, 0, 0
for _, kind in ipairs({ "event", "metric", "category", "device" }) do
  local method = ({ event = "counters", metric = "metrics", category = "categories", device = "devices" })[kind]
  if options.kind == kind or not options.kind and kind ~= "device" then
    local entries = directory[method](directory)
    if kind == "event" and #options.word == 0 and not saves then
      local others = entries:where({ category = { except = "tracepoint" } })
      entries, tracepoints = others, #entries - #others
    end
    for view in entries:rows() do
      local row = view:copy()
      row.kind = kind
      local wanted = is_wanted(row)
      row.available = wanted and is_available(row)
      if wanted and not row.available and not shows_all then
        unavailable = unavailable + 1
      elseif wanted then
        row.detail = detail_of(row)
        found[#found + 1] = {}
        for _, column in ipairs(COLUMNS) do
          found[#found][column] = row[column]
        end
      end
    end
  end
end

---@param text string
---@return string
local function one_line(text)
  return (text:gsub("%c", " "))
end

---@param rows kperf.Table
local function print_found(rows)
  local sections, by_heading = {}, {}
  for row in rows:rows() do
    local heading = row.category and ("%s (%ss)"):format(row.category, row.kind)
      or ({ category = "categories", device = "devices", metric = "metrics" })[row.kind]
    if not by_heading[heading] then
      by_heading[heading] = { heading = heading }
      table.insert(sections, by_heading[heading])
    end
    table.insert(by_heading[heading], row)
  end
  for i, section in ipairs(sections) do
    print((i > 1 and "\n" or "") .. one_line(section.heading))
    for _, row in ipairs(section) do
      local notes = { row.description ~= "" and row.description or nil }
      notes[#notes + 1] = row.unit and "[" .. row.unit .. "]"
      notes[#notes + 1] = (options.verbose or row.kind == "device")
          and row.detail
          and "(" .. row.detail .. ")"
        or nil
      notes[#notes + 1] = not row.available and not options.cpu and "(not here)" or nil
      print(
        one_line(#notes > 0 and ("  %-38s %s"):format(row.name, table.concat(notes, " ")) or "  " .. row.name)
      )
    end
  end
end

local listed = tool:filter(kperf.table(found, COLUMNS))
if saves then
  tool:save(listed)
else
  print_found(listed)
end

local say = kperf.tool.note
if tracepoints > 0 then
  say(('%d tracepoints are left out: search for a word, or for "tracepoint"'):format(tracepoints))
end
if unavailable > 0 then
  say(("%d that this machine cannot count are left out: -u shows them"):format(unavailable))
end
if #listed == 0 and options.cpu then
  say("nothing matches; devices' metrics, such as memory_bandwidth, are listed only where their PMUs are")
  os.exit(1)
elseif #listed == 0 then
  local are_listed, problem = pcall(kperf.tool.probe_points, { "tracepoint:sched:*" })
  say("nothing here matches" .. (are_listed and "" or "; " .. tostring(problem)))
  os.exit(1)
end
