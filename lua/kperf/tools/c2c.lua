--- Finds cache lines that threads share.
local kperf = require("kperf")
local sharing = require("kperf.spe.sharing")

local tool = kperf.tool.new({
  about = "Records with Arm SPE, and shows the cache lines that threads share, with who reads and writes each part.",
  examples = [[
   kperf-lua c2c -c 4096 -- ./server --threads 8
   kperf-lua c2c -a -d 5s --physical
   kperf-lua c2c -i perf.data --line-size 128]],
  shared = "event period min_latency physical midr only top output source symbols",
  options = {
    event = { help = "An SPE event as perf spells it, such as arm_spe/load_filter=1/u." },
    period = { help = "Sample every Nth operation (default: 65536)." },
    top = 10,
    line_size = { type = "integer", default = 64, metavar = "BYTES", help = "The size of a cache line." },
    readonly = { default = false, help = "Also show lines that were only read." },
  },
})
local options = tool.options

---@param rows kperf.Table
---@return kperf.Sharing
local function find(rows)
  return sharing.find(
    rows,
    { line_size = options.line_size, physical = options.physical, readonly = options.readonly }
  )
end

--- A report has the ranking and the costliest lines' offsets beside the rows.
---@param rows kperf.Table
---@param shared kperf.Sharing
---@return table<string, kperf.Table>
local function report_tables(rows, shared)
  local lines, offsets = shared:lines(), {}
  for line in lines:head(options.top):rows() do
    offsets[line.rank] = shared:offsets(line.rank):with("rank", function()
      return line.rank
    end)
  end
  return {
    spe = rows,
    ["shared lines"] = lines,
    ["shared lines by offset"] = offsets[1] and kperf.concat(offsets),
  }
end

local wanted = tool:spe_options()
wanted.loads, wanted.stores = true, true
local source = kperf.spe(wanted)
-- A mistake in the options should show before the run, not after it.
find(source:peek():head(0))
local all = tool:record(source):collect()
local rows = tool:filter(all)
local shared
tool:save(function(path, saving)
  if not path:lower():find("%.html$") then
    all:save(path, saving)
    return
  end
  shared = shared or find(rows)
  kperf.save(path, report_tables(all, shared), saving)
end)
print(("%s, %d lost"):format(kperf.tool.counted(#rows, "record"), source:stats().lost))

shared = shared or find(rows)
local lines = shared:lines()
print(("%d cache line%s shared between threads"):format(#lines, #lines == 1 and " is" or "s are"))
kperf.tool.show("Shared lines", lines:head(options.top))
for line in lines:head(options.top):rows() do
  kperf.tool.show(("Line %d, at %s"):format(line.rank, kperf.hex(line.cache_line)), shared:offsets(line.rank))
end
