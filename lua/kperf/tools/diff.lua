--- Compares two recordings or two commands, function by function.
local compare = require("kperf.compare")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Shows how each function's share differs between two recordings or two commands.",
  examples = [[
   kperf-lua diff old.data new.data
   kperf-lua diff './old input.txt' './new input.txt' -r 5 -o diff.html
   kperf-lua diff monday.db './server --port 8080' --each 30s --by module
   kperf-lua diff old-spe.data new-spe.data --weight latency]],
  target = false,
  shared = "event hz period stack runtimes only by top output source symbols",
  options = {
    before = { position = 1, required = true, help = "A recording, or a command in quotes." },
    after = { position = 2, required = true, help = "The second recording or command." },
    by = { default = { "func" }, help = "What to compare; may be repeated." },
    weight = {
      metavar = "COLUMN",
      help = "Weigh rows by this; latency also compares fields and memory levels.",
    },
    top = 20,
    output = { help = "Save the comparison; may be repeated." },
    ["repeat"] = {
      short = "r",
      type = "integer",
      min = 1,
      metavar = "N",
      help = "Run each command N times, in turns.",
    },
    each = { type = "duration", metavar = "TIME", help = "End each run after this long." },
  },
})
local options, amount = tool.options, kperf.tool.amount

-- These hold stacks or a timeline, and a comparison has neither. That should show before the runs.
local OF_SAMPLES = " .data .fdata .folded .pb.gz .pftrace .prof .svg "
for _, path in ipairs(options.output) do
  if OF_SAMPLES:find((" %s "):format(kperf.tool.format(path)), 1, true) then
    require("kperf.errors").raise(
      "usage",
      ('cannot save a comparison as "%s": that format holds samples'):format(path),
      "an .html has the difference graph; a .csv, .json, .parquet or .db has the figures"
    )
  end
end
for _, side in ipairs({ options.before, options.after }) do
  if compare.is_recording(side) then
    tool:protect(side)
  end
end

if compare.is_recording(options.before) and compare.is_recording(options.after) then
  tool:refuse(
    "repeat each hz period runtimes" .. (options.stack ~= "none" and " stack" or ""),
    "on two recordings"
  )
end
local before, after = compare.samples(
  options.before,
  options.after,
  { runs = options["repeat"], each = options.each, sample = tool:sample_options(true) }
)
before, after = tool:filter(before), tool:filter(after)
local changes = kperf.diff(before, after, options.by, { weight = options.weight })
tool:save(changes, { title = options.before .. " → " .. options.after })

--- Shares alone would hide that everything became slower.
---@param side string
---@param word string
---@param t kperf.Table
local function summarize(side, word, t)
  local stats = t:stats()
  local total = t:has("period")
      and (", %s of %s"):format(amount(t:sum("period"), t:unit("period")), stats.event or "events")
    or t:has("bytes") and (", %s allocated"):format(amount(t:sum("bytes"), t:unit("bytes")))
  local text = ("%s: %s: %s samples%s, %d lost"):format(side, word, amount(#t), total or "", stats.lost or 0)
  print(kperf.printable(text))
end

summarize("a", options.before, before)
summarize("b", options.after, after)
changes:head(options.top):print()
if options.weight == "latency" then
  hotspots.print_changes(before, after, options.top)
end
