--- Finds cache lines that threads share.
local heap = require("kperf.heap")
local kperf = require("kperf")
local sharing = require("kperf.spe.sharing")

local tool = kperf.tool.new({
  about = "Shows the cache lines that threads contend for, and the fields to move apart.",
  examples = [[
   kperf-lua c2c -c 4096 -- ./server --threads 8
   kperf-lua c2c -a -d 5s --physical
   kperf-lua c2c -i perf.data --line-size 128]],
  shared = "event period min_latency physical heap heap_period midr only top output source symbols",
  options = {
    event = { help = "An SPE event as perf spells it, such as arm_spe/load_filter=1/u." },
    period = { help = "Sample every Nth operation (default: 65536; with PEBS, 4001)." },
    min_latency = { help = "Count only loads that took so long. Stores are all kept: they are the writers." },
    top = 10,
    output = { help = "Save the findings; in a .data the records, and in a .db or .html both." },
    window = {
      type = "duration",
      default = "1s",
      metavar = "TIME",
      help = "How close in time two threads' accesses must be.",
    },
    line_size = { type = "integer", default = 64, metavar = "BYTES", help = "The size of a cache line." },
    readonly = { default = false, help = "Also show lines that were only read." },
  },
})
local options = tool.options

--- The formats that take the findings. The others take the records.
local FINDINGS = {
  [".html"] = "with the records",
  [".db"] = "with the records",
  [".csv"] = "alone",
  [".tsv"] = "alone",
  [".json"] = "alone",
  [".jsonl"] = "alone",
  [".txt"] = "alone",
  [".parquet"] = "alone",
}

-- stylua: ignore
local SHOWN = {
  "rank", "cache_line", "pid", "data_symbol", "data_region", "verdict", "threads", "writers", "readers",
  "loads", "stores", "transfers", "cycles", "data_field", "alloc_func",
}

---@param rows kperf.Table
---@return kperf.Sharing
local function find(rows)
  return sharing.find(rows, {
    line_size = options.line_size,
    physical = options.physical,
    readonly = options.readonly,
    window = options.window,
    min_latency = options.min_latency,
  })
end

--- A report or a database has the ranking and the costliest lines' offsets beside the rows.
---@param rows kperf.Table
---@param shared kperf.Sharing
---@return table<string, kperf.Table>
local function report_tables(rows, shared)
  local lines, offsets = shared:lines(), {}
  local advice = {}
  for line in lines:head(options.top):rows() do
    local parts = shared:offsets(line.rank)
    local ranked = parts:with("rank", function()
      return line.rank
    end)
    offsets[line.rank] = ranked:select("rank", unpack(parts:names()))
    local apart = shared:apart(line.rank)
    advice[#advice + 1] = apart and { line.rank, kperf.hex(line.cache_line), table.concat(apart, "; ") }
      or nil
  end
  return {
    spe = rows,
    ["shared lines"] = lines,
    ["shared lines by offset"] = offsets[1] and kperf.concat(offsets),
    ["shared lines to split"] = advice[1] and kperf.table(advice, { "rank", "cache_line", "move_apart" }),
  }
end

---@param rows kperf.Table
---@return kperf.Table without the columns that are empty
local function filled(rows)
  local names = {}
  for _, name in ipairs(rows:names()) do
    local groups = rows:group(name)
    names[#names + 1] = (#groups > 1 or #groups == 1 and groups[1][name] ~= nil) and name or nil
  end
  return names[1] and rows:select(names) or rows
end

local wanted = tool:spe_options()
wanted.loads, wanted.stores, wanted.min_latency = true, true, nil
local source, allocations = kperf.spe(wanted), heap.beside(tool)
-- A mistake in the options should show before the run, not after it.
find(source:peek():head(0))
tool:check_only(source:peek():head(0))
local all = allocations.join(source:collect())
local rows = tool:filter(all)
local shared
tool:save(function(path, saving)
  local extension = kperf.tool.format(path)
  if not FINDINGS[extension] then
    all:save(path, saving)
    return
  end
  shared = shared or find(rows)
  if FINDINGS[extension] == "alone" then
    shared:lines():save(path, saving)
  else
    kperf.save(path, report_tables(all, shared), saving)
  end
end)
print(("%s, %d lost"):format(kperf.tool.counted(#rows, "record"), source:stats().lost))

shared = shared or find(rows)
local lines = shared:lines()
print(("%d cache line%s shared between threads"):format(#lines, #lines == 1 and " is" or "s are"))
if #rows > 0 and not shared.knows_sources then
  print("This CPU's data source is not decoded, so transfers between caches are unknown:")
  print("the verdicts rest only on who accessed each line, and when.")
end
local shown = lines:head(options.top)
kperf.tool.show("Shared lines", filled(shown:select(SHOWN)))
for line in shown:rows() do
  local heading = ("Line %d, at %s"):format(line.rank, kperf.hex(line.cache_line))
  kperf.tool.show(heading, filled(shared:offsets(line.rank)))
  local apart = shared:apart(line.rank)
  if apart then
    print(kperf.printable("Give each its own cache line: " .. table.concat(apart, "; ")))
  end
end
