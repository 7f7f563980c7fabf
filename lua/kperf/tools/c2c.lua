--- Finds cache lines that threads share.
local kperf = require("kperf")
local sharing = require("kperf.spe.sharing")
local tool = require("kperf.internal.spe.tool")

local options = tool.options({
  "Records with Arm SPE, and shows the cache lines that threads share, with who reads and writes each part.",
  [[
Examples:
   kperf-lua c2c -c 4096 -- ./server --threads 8
   kperf-lua c2c -a -d 5s --physical
   kperf-lua c2c -i perf.data --line-size 128]],
  line_size = { type = "integer", default = 64, metavar = "BYTES", help = "The size of a cache line." },
  readonly = { default = false, help = "Also show lines that were only read." },
})

---@param rows kperf.Table
---@return kperf.Sharing
local function find(rows)
  return sharing.find(
    rows,
    { line_size = options.line_size, physical = options.physical, readonly = options.readonly }
  )
end

local shared = find(tool.collect(options, { loads = true, stores = true }, find))
local lines = shared:lines()
print(("%d cache line%s shared between threads"):format(#lines, #lines == 1 and " is" or "s are"))
tool.show("Shared lines", lines:head(options.top))
for line in lines:head(options.top):rows() do
  tool.show(("Line %d, at %s"):format(line.rank, kperf.hex(line.cache_line)), shared:offsets(line.rank))
end
