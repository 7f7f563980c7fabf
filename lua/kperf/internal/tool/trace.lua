--- The tool of a tracer: its summed, live and listed views.
local application = require("kperf.internal.tool.application")
local check = require("kperf.check")
local errors = require("kperf.errors")
local formats = require("kperf.internal.formats")
local heap = require("kperf.heap")
local host = require("kperf.native.host")
local internal_screen = require("kperf.internal.screen")
local layout = require("kperf.internal.table.layout")
local merged = require("kperf.internal.merged")
local summaries = require("kperf.trace.summary")
local tools = require("kperf.internal.tool")

---@class kperf.TraceTool
---@field kind string|fun(options: table): kperf.Source a name in `kperf.trace`, or an opener of rows with `dur`
---@field noun string what to call a row
---@field about string
---@field examples string
---@field shared? string the shared options that its source takes; for a name, "min_dur stack ring symbols".
--- With "heap", rows that have `addr` get their allocation sites
---@field options? table<string, kperf.Option> more, which go to the source under the same names
---@field sections kperf.SummarySection[] the first, which --by replaces, goes above the histogram
---@field listed string[] the columns for --list, after those of time and thread
---@field to_list? fun(rows: kperf.Table): kperf.Table adds columns that only --list shows
---@field source_options? fun(tool: kperf.Tool, options: table) changes the options that the source is given

local M = {}

local check_tracer =
  check.one_of({ "files", "faults", "block", "offcpu", "goroutines", "syscalls", "spans", "heap" })

---@param kind any the name of a built-in tracer, or a function that opens a source
---@return fun(options: table): kperf.Source
local function opener_of(kind)
  return type(kind) == "function" and kind
    or require("kperf.internal.trace." .. check_tracer(kind, "`kind` of tool.trace")).open
end

local PLAIN_ROWS = 10
local OF_INNERMOST_FRAME = { "func", "inline_func", "module", "file", "line" }

---@type table<string, kperf.Option>
local OPTIONS = {
  by = { help = "What the first table ranks; may be repeated." },
  top = { min = 1, help = "The rows of each table: 10, or what fits." },
  list = { short = "l", default = false, help = "Print each row as it ends, and no summary." },
}

local NO_STACK = { default = true, help = "Take no stacks, which costs far less." }

---@class kperf.TraceView
---@field show fun(rows: kperf.Table)
---@field finish? fun()

---@param tool kperf.TraceTool
---@return kperf.TraceView
local function listing(tool)
  return {
    show = function(rows)
      if #rows > 0 then
        local names = {}
        rows = tool.to_list and tool.to_list(rows) or rows
        for _, name in ipairs({ "time", "dur", "tid", "comm", unpack(tool.listed) }) do
          names[#names + 1] = rows:has(name) and name or nil
        end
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
  local screen = internal_screen.open()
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
    local title, usual = "By " .. table.concat(options.by, ", "), sections[1]
    sections[1] = { title = title, by = options.by, sums = usual.sums, tail = usual.tail }
  end
  table.insert(sections, { title = "Processes", by = { "pid", "comm" } })
  table.insert(sections, {
    title = "Script lines",
    by = { "script_func", "script_file", "script_line" },
    where = { script_func = { match = "." } },
    from_stack = function(stack)
      local frame = application.innermost(stack) or {}
      return { script_func = frame.func, script_file = frame.file, script_line = frame.line }
    end,
  })
  sections[#sections + 1] = options.stack ~= false and { title = "Stacks", by = "stack" } or nil
  local function new_summary()
    return summaries.new({ noun = tool.noun, sections = sections })
  end
  local count = options.top or PLAIN_ROWS
  return options.list and listing(tool)
    or options.interval and live(new_summary, count)
    or summed(new_summary(), count)
end

--- Declares the tool's options, and gives the names of those that go to its source.
---@param spec kperf.TraceTool
---@return kperf.Tool
---@return string[]
local function declare(spec)
  local default = type(spec.kind) == "string" and "min_dur stack ring symbols" or ""
  local shared, options, passed = { "only by top interval output source" }, {}, {}
  for name in (spec.shared or default):gmatch("%S+") do
    passed[#passed + 1] = name ~= "heap" and name or nil
    if name == "stack" then
      options.stack = NO_STACK
      table.insert(shared, "runtimes")
    else
      table.insert(shared, name)
    end
  end
  options = merged(options, OPTIONS, spec.options)
  for name in pairs(spec.options or {}) do
    table.insert(passed, name)
  end
  local declared =
    { about = spec.about, examples = spec.examples, shared = table.concat(shared, " "), options = options }
  return tools.new(declared), passed
end

local OF_STACKS = { [".svg"] = true, [".folded"] = true, [".pb.gz"] = true }

--- Whether anything would show the rows' stacks.
---@param tool kperf.Tool
---@return boolean
local function wants_stacks(tool)
  local options = tool.options
  if not options.stack then
    tool:refuse("kernel_stack runtimes", "with --no-stack")
    for _, path in ipairs(options.output) do
      if OF_STACKS[formats.extension(path)] then
        errors.raise(
          "usage",
          ('"%s" needs stacks'):format(path),
          "leave out --no-stack, or save a .db or .csv"
        )
      end
    end
    return false
  end
  local is_asked = tool:asks_for_stacks()
  for _, name in ipairs(OF_INNERMOST_FRAME) do
    is_asked = is_asked or tool.only[name] ~= nil
  end
  return is_asked or not options.list
end

--- Runs as the whole of a script.
---@param spec kperf.TraceTool
function M.run(spec)
  local tool, passed = declare(check.table(spec, "the argument of tool.trace"))
  local options, given = tool.options, {}
  if options.list then
    tool:refuse("by top", "with --list, which prints no summary")
    tool:refuse(options.output[1] and "" or "kernel_stack runtimes", "with --list, which prints no stacks")
  end
  for _, name in ipairs(passed) do
    local value = options[name]
    given[name] = (type(value) ~= "table" or value[1]) and value or nil
  end
  if options.stack ~= nil then
    -- A recording gives the stacks that it has, unless it is told not to.
    local wanted = wants_stacks(tool)
    given.stack, given.runtimes = wanted, tool:runtimes()
    if wanted and tool.recording then
      given.stack = nil
    end
  end
  if spec.source_options then
    spec.source_options(tool, given)
  end
  local source = opener_of(spec.kind)(given)
  local allocations = options.heap and heap.beside(tool)

  -- A mistake in this should show before the run, not after it.
  source:peek():head(0):group(options.by)
  local view = view_for(spec, options)
  if allocations then
    tool:refuse("interval", "with --heap, whose blocks are known only at the end")
    local rows = allocations.join(source:collect())
    tool:save(rows)
    view.show(tool:filter(rows))
  else
    tool:record(source)
    for rows in source:batches(options.interval) do
      view.show(tool:filter(tool:keep(rows)))
    end
    tool:save()
  end
  if view.finish then
    view.finish()
  end
end

return M
