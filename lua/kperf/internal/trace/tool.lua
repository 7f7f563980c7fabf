--- What the tools of the tracers share: their options, and their summed, live and listed views.
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local kperf = require("kperf")
local layout = require("kperf.internal.table.layout")
local summaries = require("kperf.internal.trace.summary")

---@class kperf.TraceTool
---@field kind string the source, in `kperf.trace`
---@field noun string what to call a row
---@field about string
---@field examples string
---@field options? table<string, kperf.Option> more, which go to the source under the same names
---@field sections kperf.SummarySection[] the first, which --by replaces, goes above the histogram
---@field listed string[] the columns for --list, after those of time and thread

local M = {}

local PLAIN_ROWS = 10

---@type kperf.Options
local OPTIONS = {
  min_dur = {
    short = "m",
    type = "duration",
    metavar = "TIME",
    help = "Drop anything shorter, in the kernel.",
  },
  stack = { default = true, help = "Take no stacks, which costs far less." },
  only = {
    list = true,
    metavar = "COLUMN=VALUE",
    help = "Show only such rows; * matches any text. May be repeated.",
  },
  by = { split = true, metavar = "COLUMN", help = "What the first table ranks; may be repeated." },
  top = { short = "n", type = "integer", metavar = "N", help = "The rows of each table: 10, or what fits." },
  interval = { short = "I", type = "duration", metavar = "TIME", help = "Show each such stretch as it ends." },
  list = { short = "l", default = false, help = "Print each row as it ends, and no summary." },
  output = { short = "o", list = true, metavar = "FILE", help = "Save all rows; may be repeated." },
  ring = { type = "size", metavar = "SIZE", help = "The size of the kernel's buffer." },
  symbols = { metavar = "DIR", help = "A folder with more debug files." },
}

--- The columns whose values are single words, none of which differ only in letter case.
local KEYWORDS = { type = true, syscall = true, errno = true }

--- A Lua pattern for a text that may have `*`.
---@param name string its column
---@param value string
---@return string
local function pattern_of(name, value)
  local pattern = value:gsub("%p", "%%%0"):gsub("%%%*", ".*")
  if KEYWORDS[name] then
    if value:find("[,%s]") then
      check.refuse("--only " .. name, "one word", value, "* matches any text")
    end
    pattern = pattern:gsub("%a", function(letter)
      return "[" .. letter:lower() .. letter:upper() .. "]"
    end)
  end
  return "^" .. pattern .. "$"
end

--- Turns each COLUMN=VALUE into a condition for `t:where`.
---@param typed string[]
---@param rows kperf.Table
---@return table
local function conditions_of(typed, rows)
  local conditions = {}
  for _, text in ipairs(typed) do
    local name, value = check.trimmed(text):match("^([%w_]+)%s*=%s*(.*)$")
    if not name or conditions[name] then
      local cause = name and ('--only names "%s" twice'):format(name) or ('--only "%s" has no ='):format(text)
      errors.raise("usage", cause, "give each column one value, as in --only comm=nginx --only 'path=/var/*'")
    end
    local column = require("kperf.internal.table.schema").column(rows, name)
    local kind = column.type
    if kind == "text" then
      conditions[name] = { match = pattern_of(name, value) }
    elseif kind == "boolean" then
      conditions[name] = check.one_of({ "true", "false" })(value, "--only " .. name) == "true"
    else
      -- A number of Lua has too few digits for an address in hex.
      local number = not (kind == "address" and value:find("[xX]")) and tonumber(value)
      local given = number and (kind == "address" and require("ffi").new("uint64_t", number) or number)
      conditions[name] =
        require("kperf.internal.table.where").operand(column, given or value, "--only " .. name)
    end
  end
  return conditions
end

---@class kperf.TraceView
---@field show fun(rows: kperf.Table)
---@field finish? fun()

---@param tool kperf.TraceTool
---@return kperf.TraceView
local function listing(tool)
  local names = { "time", "dur", "tid", "comm", unpack(tool.listed) }
  return {
    show = function(rows)
      if #rows > 0 then
        rows:select(names):print({ rows = #rows })
        host.flush_output()
      end
    end,
  }
end

--- Fewer rows are shown of each table until all fit, and then lines are cut off.
---@param screen kperf.Screen
---@param summary kperf.Summary
---@param most integer
local function draw(screen, summary, most)
  local width, height = screen:size()
  local text
  for count = most, 1, -1 do
    text = summary:format(count, { width = width, color = screen.has_color, cut_stacks = true })
    if select(2, text:gsub("\n", "")) < height or count <= 3 then
      break
    end
  end
  local lines = {}
  for line in text:gmatch("[^\n]*\n") do
    lines[#lines + 1] = #lines < height - 1 and line or nil
  end
  screen:draw(table.concat(lines))
end

---@param new_summary fun(): kperf.Summary
---@param count integer
---@return kperf.TraceView
local function live(new_summary, count)
  local screen = require("kperf.internal.screen").open()
  return {
    show = function(rows)
      local summary = new_summary()
      summary:add(rows)
      if screen then
        draw(screen, summary, count)
      else
        io.write(summary:format(count), "\n")
        host.flush_output()
      end
    end,
    finish = screen and function()
      screen:close()
    end,
  }
end

---@param summary kperf.Summary
---@param count integer
---@return kperf.TraceView
local function summed(summary, count)
  return {
    show = function(rows)
      summary:add(rows)
    end,
    finish = function()
      io.write(summary:format(count, layout.for_terminal({})))
    end,
  }
end

---@param tool kperf.TraceTool
---@param options table
---@return kperf.TraceView
local function view_for(tool, options)
  local sections = { unpack(tool.sections) }
  if options.by[1] then
    sections[1] =
      { title = "By " .. table.concat(options.by, ", "), by = options.by, sums = sections[1].sums }
  end
  table.insert(sections, { title = "Processes", by = { "pid", "comm" } })
  table.insert(sections, { title = "Stacks", by = "stack" })
  local function new_summary()
    return summaries.new({ noun = tool.noun, sections = sections })
  end
  local count = check.integer(1)(options.top or PLAIN_ROWS, "--top")
  return options.list and listing(tool)
    or options.interval and live(new_summary, count)
    or summed(new_summary(), count)
end

--- Runs as the whole of a script.
---@param tool kperf.TraceTool
function M.run(tool)
  local declared = { tool.about, "Examples:\n" .. tool.examples }
  for _, some in ipairs({ OPTIONS, tool.options }) do
    for name, option in pairs(some) do
      declared[name] = option
    end
  end
  local options = kperf.options(declared)
  local given = { min_dur = options.min_dur, ring = options.ring, symbols = options.symbols }
  given.stack = options.stack and (not options.list or options.output[1] ~= nil) or nil
  for name in pairs(tool.options or {}) do
    local value = options[name]
    given[name] = (type(value) ~= "table" or value[1]) and value or nil
  end
  for _, path in ipairs(options.stack and {} or options.output) do
    if path:find("%.svg$") or path:find("%.folded$") or path:find("%.pb%.gz$") then
      errors.raise("usage", ('"%s" needs stacks'):format(path), "leave out --no-stack, or save a .db or .csv")
    end
  end
  local source = kperf.trace[tool.kind](given)

  -- A mistake in these should show before the run, not after it.
  local kept = { source:peek():head(0) }
  local conditions = conditions_of(options.only, kept[1])
  kept[1]:group(options.by)
  local view = view_for(tool, options)
  local outputs = require("kperf.internal.outputs").open(options.output, source)

  for rows in source:batches(options.interval) do
    kept[#kept + 1] = outputs.at_end[1] and rows or nil
    view.show(next(conditions) and rows:where(conditions) or rows)
  end
  if view.finish then
    view.finish()
  end
  outputs:save(kperf.concat(kept):sort("time"))
end

return M
