--- Compares two recordings or two commands, function by function.
local cell = require("kperf.internal.table.cell")
local compare = require("kperf.compare")
local host = require("kperf.native.host")
local kperf = require("kperf")

local options = kperf.options({
  "Shows how each function's share differs between two recordings or two commands.",
  [[
Examples:
   kperf-lua diff old.data new.data
   kperf-lua diff './old input.txt' './new input.txt' -r 5 -o diff.html
   kperf-lua diff monday.db './server --port 8080' --each 30s --by module]],
  before = { position = 1, required = true, help = "A recording, or a command in quotes." },
  after = { position = 2, required = true, help = "The same." },
  by = { split = true, default = { "func" }, metavar = "COLUMN", help = "What to compare; may be repeated." },
  top = { short = "n", type = "integer", default = 20, metavar = "N", help = "How many rows to print." },
  ["repeat"] = { short = "r", type = "integer", metavar = "N", help = "Run each command N times, in turns." },
  each = { type = "duration", metavar = "TIME", help = "End each run after this long." },
  event = { short = "e", help = "What to sample; cycles if there are any, else cpu-clock." },
  hz = { short = "F", type = "integer", help = "Samples a second of each running thread: 999 unless told." },
  period = { short = "c", type = "integer", metavar = "N", help = "Sample every N events instead." },
  stack = { choices = { "dwarf", "fp", "none" }, default = "dwarf", help = "How to find callers." },
  output = { short = "o", list = true, metavar = "FILE", help = "Save the comparison; may be repeated." },
  symbols = { metavar = "DIR", help = "A folder with more debug files." },
})

if require("kperf.internal.target.default").exists() then
  require("kperf.internal.run").refuse_command_line(
    "diff takes no target",
    "give it two recordings, or two commands in quotes"
  )
end
local outputs = require("kperf.internal.outputs").open(options.output)

local before, after = compare.samples(options.before, options.after, {
  runs = options["repeat"],
  each = options.each,
  sample = {
    event = options.event,
    hz = options.hz,
    period = options.period,
    stack = options.stack ~= "none" and options.stack,
    symbols = options.symbols,
  },
})

--- Shares alone would hide that everything became slower.
---@param side string
---@param word string
---@param t kperf.Table
local function summarize(side, word, t)
  local stats, write = t:stats(), cell.with_unit[t:has("period") and t:unit("period")] or cell.integer
  local total = t:has("period") and (", %s of %s"):format(write(t:sum("period")), stats.event or "events")
    or ""
  print(
    host.printable(
      ("%s: %s: %s samples%s, %d lost"):format(side, word, cell.integer(#t), total, stats.lost or 0)
    )
  )
end

summarize("a", options.before, before)
summarize("b", options.after, after)
local changes = kperf.diff(before, after, options.by)
changes:head(options.top):print()
outputs:save(changes, { title = options.before .. " → " .. options.after })
