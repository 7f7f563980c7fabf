--- Shows where loads and stores wait, and where the TLB and the branch predictor miss.
local hotspots = require("kperf.spe.hotspots")
local tool = require("kperf.internal.spe.tool")

local options = tool.options({
  "Records with Arm SPE, and ranks loads and stores by latency, TLB misses and mispredicted branches.",
  [[
Examples:
   kperf-lua spe -- ./server --port 8080
   kperf-lua spe -p 1234 -d 10s --loads --min-latency 100 -o slow.data
   kperf-lua spe -i perf.data --by comm --by data_symbol]],
  loads = { default = false, help = "Keep loads. With none of these three, all operations are kept." },
  stores = { default = false, help = "Keep stores." },
  branches = { default = false, help = "Keep branches." },
  by = { split = true, metavar = "COLUMN", help = "Rank loads and stores by these columns only." },
})

local CODE = { "func", "file", "line" }

---@param rows kperf.Table
local function report(rows)
  local top = options.top
  if options.by[1] then
    tool.show("Loads and stores", hotspots.accesses(rows, options.by, top))
    return
  end
  tool.show("Loads and stores by latency", rows:where({ op = { "load", "store" } }):hist("latency"))
  tool.show("By source", hotspots.accesses(rows, { "op", "source" }))
  tool.show("By variable", hotspots.accesses(rows, { "data_symbol", "data_region" }, top))
  tool.show("By line", hotspots.accesses(rows, { "op", unpack(CODE) }, top))
  tool.show("TLB misses", hotspots.tlb_misses(rows, { "data_symbol", "data_region", unpack(CODE) }, top))
  if rows:has("mispredicted") then
    tool.show("Mispredicted branches", hotspots.mispredictions(rows, CODE, top))
  end
end

report(tool.collect(options, options, report))
