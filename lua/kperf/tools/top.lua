--- Shows the hottest functions, live.
local kperf = require("kperf")
local top = require("kperf.top")

local tool = kperf.tool.new({
  about = "Samples a target, and keeps its hottest functions on the screen. q or Ctrl-C ends it.",
  examples = [[
   kperf-lua top -a
   kperf-lua top -p 1234 --inclusive --window 30s
   kperf-lua top -a --by comm --by module -e page-faults
   kperf-lua top -o cpu.html -- ./server --port 8080]],
  shared = "event hz period stack runtimes only by inclusive top interval output source symbols",
  options = {
    stack = {
      default = false,
      type = "string",
      help = "How to find callers: dwarf if the kernel walks or anything shows them.",
    },
    by = { help = "What to rank; may be repeated (default: func, module; and script functions)." },
    interval = { default = "1s", help = "How often to redraw." },
    top = { min = 1, help = "How many rows (default: what fits)." },
    window = {
      short = "w",
      type = "duration",
      default = "5s",
      metavar = "TIME",
      help = "How far to look back.",
    },
  },
})
local options = tool.options

local ranks_stacks = table.concat(options.by, " "):find("%f[%w_]stack%f[^%w_]")
local shows_callers = options.inclusive or options.output[1] or tool.only.stack or ranks_stacks
options.stack = options.stack or shows_callers and "dwarf" or nil
local ranks_scripts = not options.by[1] or table.concat(options.by, " "):find("script_", 1, true)
local asked = tool:sample_options(true)
local open = ranks_scripts and options.runtimes and not tool.recording and top.sample or kperf.sample
if not asked.stack then
  -- Then only a runtime's functions would need stacks.
  tool:refuse(ranks_scripts and "" or "runtimes", "where no stacks are taken")
  asked.runtimes = nil
end
local source = tool:record(open(asked))
top.watch(source, {
  every = options.interval,
  window = options.window,
  by = options.by[1] and options.by,
  inclusive = options.inclusive,
  rows = options.top,
  where = next(tool.only) and tool:conditions(source:peek()),
  each = function(batch)
    -- Filtered only for the warning of a value that no row has.
    tool:filter(tool:keep(batch))
  end,
})
tool:save()
