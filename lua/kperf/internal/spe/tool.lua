--- What the tools `spe` and `c2c` share: their options, and the taking of their rows.
local default_target = require("kperf.internal.target.default")
local kperf = require("kperf")

local M = {}

--- Declares `own` beside the options of both.
---@param own kperf.Options
---@return table<string, any>
function M.options(own)
  local options = {
    event = { short = "e", help = "An SPE event as perf spells it, such as arm_spe/load_filter=1/u." },
    period = {
      short = "c",
      type = "integer",
      metavar = "N",
      help = "Sample every Nth operation: 65536 unless told.",
    },
    min_latency = { type = "integer", metavar = "CYCLES", help = "Keep only operations that took so long." },
    physical = { default = false, help = "Use physical addresses too, which needs privilege." },
    top = {
      short = "n",
      type = "integer",
      default = 10,
      metavar = "N",
      help = "How many rows in each table.",
    },
    output = { short = "o", list = true, metavar = "FILE", help = "Save the records; may be repeated." },
    symbols = { metavar = "DIR", help = "A folder with more binaries and debug files." },
    midr = { metavar = "HEX", help = "The CPU that made a recording which does not say." },
  }
  for key, option in pairs(own) do
    options[key] = option
  end
  return kperf.options(options)
end

--- Whether the target is a recording of memory samples, such as `perf mem` makes without SPE.
---@return boolean
local function is_of_samples()
  local recording = default_target.get("kperf.spe").recording
  return recording ~= nil and table.concat(recording:names(), " ") == "sample"
end

--- Opens the source, and gives its rows at the end of the run.
---@param options table<string, any> from `M.options`
---@param kinds { loads?: boolean, stores?: boolean, branches?: boolean }
---@param rehearse fun(rows: kperf.Table) is given no rows before the run, so that a mistake shows then
---@return kperf.Table
function M.collect(options, kinds, rehearse)
  local source
  if is_of_samples() then
    source = kperf.sample({ symbols = options.symbols })
    if not source:peek():has("op") then
      local cause = "the recording has neither SPE records nor memory samples"
      require("kperf.errors").raise("not_found", cause, "record with `perf mem record`, or -e arm_spe//")
    end
  else
    source = kperf.spe({
      event = options.event,
      period = options.period,
      min_latency = options.min_latency,
      physical = options.physical,
      symbols = options.symbols,
      midr = options.midr,
      loads = kinds.loads or nil,
      stores = kinds.stores or nil,
      branches = kinds.branches or nil,
    })
  end
  rehearse(source:peek():head(0))
  local outputs = require("kperf.internal.outputs").open(options.output, source)
  local rows = source:collect()
  outputs:save(rows)
  print(("%d record%s, %d lost"):format(#rows, #rows == 1 and "" or "s", source:stats().lost))
  return rows
end

--- Prints a Table under a heading, unless it is empty.
---@param heading string
---@param rows kperf.Table
function M.show(heading, rows)
  if #rows > 0 then
    print("\n" .. heading)
    rows:print()
  end
end

return M
