--- Shows where loads and stores wait, and where the TLB and the branch predictor miss.
local heap = require("kperf.heap")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Records with Arm SPE, and ranks loads and stores by latency, TLB misses and mispredicted branches.",
  examples = [[
   kperf-lua spe -- ./server --port 8080
   kperf-lua spe -p 1234 -d 10s --loads --min-latency 100 -o slow.data
   kperf-lua spe -i perf.data --by comm --by data_symbol]],
  shared = "event period min_latency physical heap heap_period midr only by top output source symbols",
  options = {
    event = { help = "An SPE event as perf spells it, such as arm_spe/load_filter=1/u." },
    period = { help = "Sample every Nth operation (default: 65536; with PEBS, 4001)." },
    by = { help = "Rank loads and stores by these columns only." },
    top = 10,
    loads = { default = false, help = "Keep loads. With none of these three, all operations are kept." },
    stores = { default = false, help = "Keep stores." },
    branches = { default = false, help = "Keep branches." },
  },
})
local options, show = tool.options, kperf.tool.show

local CODE = { "func", "file", "line" }

local MOST_LAYOUTS = 2

---@param rows kperf.Table
---@param accesses kperf.Table the same, condensed
---@param top integer
local function report_types(rows, accesses, top)
  local named = { match = "." }
  local by_field = hotspots.accesses(accesses, { "data_field", "data_type" }):where({ data_field = named })
  show("By field", by_field:head(top))
  show("By type", hotspots.accesses(accesses, "data_type"):where({ data_type = named }):head(top))
  show("Without a type", hotspots.untyped(accesses))
  local structs = by_field:group("data_type", { cycles = "sum(cycles)" }):sort("-cycles")
  for struct in structs:head(math.min(top, MOST_LAYOUTS)):rows() do
    local layout = hotspots.layout(rows, struct.data_type)
    if layout then
      show("Layout of " .. struct.data_type, layout)
    end
  end
end

---@param rows kperf.Table
local function report(rows)
  local top = options.top
  if options.by[1] then
    show("Loads and stores", hotspots.accesses(rows, options.by, top))
    return
  end
  local accesses = hotspots.condense(rows)
  show("Loads and stores by latency", accesses:where({ op = { "load", "store" } }):hist("latency"))
  show("By source", hotspots.accesses(accesses, { "op", "source" }))
  show("By variable", hotspots.accesses(accesses, { "data_symbol", "data_region" }, top))
  report_types(rows, accesses, top)
  if rows:has("alloc_func") then
    show("By allocation site", hotspots.accesses(accesses, "alloc_func", top))
  end
  show("By line", hotspots.accesses(accesses, { "op", unpack(CODE) }, top))
  show("TLB misses", hotspots.tlb_misses(accesses, { "data_symbol", "data_region", unpack(CODE) }, top))
  if rows:has("mispredicted") then
    local branches = rows:select("mispredicted", "ip")
    show("Mispredicted branches", hotspots.mispredictions(branches, CODE, top))
  end
end

if tool.recording then
  tool:refuse("physical", "on a recording")
end
local wanted = tool:spe_options()
wanted.loads, wanted.stores, wanted.branches =
  options.loads or nil, options.stores or nil, options.branches or nil
local source, allocations = kperf.spe(wanted), heap.beside(tool)
-- A mistake in the options should show before the run, not after it.
report(allocations.join(source:peek():head(0)))
for _, path in ipairs(allocations.source and options.output or {}) do
  if kperf.tool.format(path) == ".db" then
    allocations.source:record(path)
  end
end
local all = allocations.join(tool:record(source):collect())
tool:save(all)
local rows = tool:filter(all)
print(("%s, %d lost"):format(kperf.tool.counted(#rows, "record"), source:stats().lost))
report(rows)
