--- Shows who allocates, what is live at the peak and at the end, and what keeps growing.
local heap = require("kperf.heap")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Shows who allocates, what is live at the peak and at the end, and what keeps growing.",
  examples = [[
   kperf-lua heap -- ./server --port 8080
   kperf-lua heap --leaks -c 1 -o leaks.svg -- ./app
   kperf-lua heap -p 1234 -d 30s --by func,file,line -o heap.html]],
  shared = "period ring runtimes only by top output source symbols",
  options = {
    period = {
      type = "size",
      metavar = "BYTES",
      help = "Sample about one allocation in so many bytes (default: 16KiB); 1 takes each.",
    },
    ring = { help = "The size of the buffer that the target writes to." },
    by = { help = "What to rank (default: func); may be repeated." },
    top = 10,
    leaks = { default = false, help = "Show and save only what was never freed, with its stacks." },
    method = {
      choices = { "preload", "uprobes" },
      help = "How to see allocations; by default a command preloads a library, if it can.",
    },
  },
})
local options, amount = tool.options, kperf.tool.amount

local DEFAULT_PERIOD = "16KiB"
local MOST_STACKS = 3

if tool.recording then
  tool:refuse("method", "on a recording")
end
local source = kperf.trace.heap({
  period = options.period or not tool.recording and DEFAULT_PERIOD or nil,
  method = options.method,
  ring = options.ring,
  runtimes = tool:runtimes(),
  symbols = options.symbols,
})
local columns = source:peek():head(0)
local keys = options.by[1] and options.by or { columns:has("func") and "func" or "comm" }
-- A mistake in the options should show before the run, not after it.
heap.sites(columns, keys)
tool:check_only(columns)

if options.leaks then
  tool:keep(columns)
else
  tool:record(source)
end
local summary = heap.summarize(source, {
  by = keys,
  each = function(rows)
    tool:keep(options.leaks and rows:where({ freed = false }) or rows)
    return tool:filter(rows)
  end,
})
tool:save(function(path, saving, rows)
  if kperf.tool.format(path) == ".html" and not options.leaks then
    local tables = { heap = rows }
    if #summary.growth > 0 then
      tables["keeps growing"] = summary.growth
    end
    kperf.save(path, tables, saving)
  else
    rows:save(path, saving)
  end
end)

local stats = source:stats()
local period = tonumber(stats.period)

---@param rows kperf.Table
---@return string
local function total(rows)
  local blocks = math.floor(rows:sum("blocks") + 0.5)
  return ("%s in %s block%s"):format(
    amount(rows:sum("bytes"), "bytes"),
    amount(blocks),
    blocks == 1 and "" or "s"
  )
end

---@param heading string
---@param rows kperf.Table
local function show(heading, rows)
  kperf.tool.show(heading, heap.sites(rows, keys, options.top))
end

---@param rows kperf.Table
local function show_stacks(rows)
  for site in heap.sites(rows, "stack", math.min(options.top, MOST_STACKS)):rows() do
    print(("\n%s never freed, from"):format(amount(site.bytes, "bytes")))
    for _, frame in ipairs(site.stack and site.stack:frames() or {}) do
      local place = frame.file and frame.line and ("  %s:%d"):format(frame.file, frame.line) or ""
      print(kperf.printable("  " .. frame.func .. place))
    end
  end
end

print(("Allocated    %s"):format(total(summary.allocated)))
print(("At the peak  %s"):format(total(summary.peak)))
print(("Never freed  %s"):format(total(summary.unfreed)))
if period and period > 1 then
  print(
    ("Estimated from %s, one in about %s."):format(
      kperf.tool.counted(summary.allocated:sum("count"), "sample"),
      amount(period, "bytes")
    )
  )
end
if not options.leaks then
  show("Allocated", summary.allocated)
  show("Live at the peak", summary.peak)
end
show("Never freed", summary.unfreed)
kperf.tool.show("Keeps growing", summary.growth:head(options.top))
if options.leaks and columns:has("stack") then
  show_stacks(summary.unfreed)
end
