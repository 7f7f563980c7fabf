--- Shows hot and mispredicted branches, and makes profiles for compilers.
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = [[Samples the CPU's branch records (LBR, BRBE) or Arm SPE's branches, and shows the hottest edges,
the mispredictions by source line, and how often each basic block ran.
-o FILE.fdata writes a profile for llvm-bolt, and -o FILE.prof one for clang -fprofile-sample-use.]],
  examples = [[
   kperf-lua branches -- ./server --port 8080
   kperf-lua branches -p 1234 -d 60s -j any,u -o server.fdata -o server.prof
   kperf-lua branches --spe -p 1234 -d 10s
   kperf-lua branches -i perf.data --by module]],
  shared = "event hz period only by top output source symbols",
  options = {
    event = { help = "What to sample (default: cycles)." },
    by = { help = "Rank branches by these columns only." },
    top = 10,
    branch_filter = { short = "j", metavar = "WORDS", help = "As perf's, such as any_call,u (default: any)." },
    spe = { default = false, help = "Sample branches with Arm SPE, for a CPU without branch records." },
    binary = { metavar = "FILE", help = "Whose .fdata or .prof to write (default: the busiest program's)." },
  },
})
local options, show = tool.options, kperf.tool.show

local LINE = { "func", "file", "line" }
local ROWS_ON_PAGE = 1000

---@param path string
---@return boolean
local function is_for_compiler(path)
  return (path:lower():find("%.fdata$") or path:lower():find("%.prof$")) ~= nil
end

---@return kperf.Source
local function open()
  local stored = tool.recording and " " .. table.concat(tool.recording:names(), " ") .. " "
  if options.spe or stored and stored:find(" spe ", 1, true) then
    tool:refuse("branch_filter", "with SPE")
    local wanted = tool:spe_options()
    wanted.branches = true
    return kperf.spe(wanted)
  elseif stored then
    tool:refuse("branch_filter", "on a recording")
  end
  local wanted = tool:sample_options()
  wanted.event = wanted.event or not stored and "cycles" or nil
  wanted.fields, wanted.branch_filter = "branches", options.branch_filter
  return kperf.sample(wanted)
end

--- Has `count` and `mispredictions`, and where the CPU tells of those, their share.
---@param groups kperf.Table
---@return kperf.Table
local function with_rate(groups)
  return groups:with("rate", function(row)
    return row.mispredictions and row.mispredictions / row.count
  end, { unit = "share" })
end

--- The rankings of some rows, by heading, and the headings in order.
---@param rows kperf.Table
---@param edges kperf.Table theirs
---@param top integer
---@return table<string, kperf.Table>
---@return string[]
local function rank(rows, edges, top)
  local rankings, headings = {}, {}
  local function add(heading, ranking)
    rankings[heading], headings[#headings + 1] = ranking, heading
  end
  if options.by[1] then
    local groups = rows:branches():group(options.by, { mispredictions = "sum(mispredicted)" })
    add("Branches", with_rate(groups:sort("-count"):head(top)))
    return rankings, headings
  end
  local hottest = edges:sort("-count"):head(top)
  add("Hot edges", hottest:select("count", "mispredictions", "from_func", "line", "to_func", "from", "to"))
  local missed = edges:group(LINE):where({ mispredictions = { min = 1 } })
  add("Mispredictions by line", with_rate(missed:sort("-mispredictions"):head(top)))
  if ("," .. (rows:stats().branch_filter or "any") .. ","):find(",any,", 1, true) then
    local blocks = rows:blocks({ symbols = options.symbols }):sort("-executed"):head(top)
    add("Basic blocks", blocks:select("count", "instructions", "ip", unpack(LINE)))
  end
  return rankings, headings
end

local has_profile = false
for _, path in ipairs(options.output) do
  has_profile = has_profile or is_for_compiler(path)
end
if not has_profile then
  tool:refuse("binary", "without -o FILE.fdata or -o FILE.prof")
end

local source = open()
-- A mistake in the options should show before the run, not after it.
local columns = source:peek():head(0)
rank(columns, columns:edges(), 0)
if has_profile then
  columns:blocks()
end
local all = tool:record(source):collect()
local rows = tool:filter(all)
local edges = rows:edges()
tool:save(function(path, saving)
  if is_for_compiler(path) then
    saving.binary, saving.symbols = options.binary, options.symbols
  elseif path:lower():find("%.html$") then
    local tables = { [source.name] = all }
    for heading, ranking in pairs((rank(rows, edges, ROWS_ON_PAGE))) do
      tables[heading] = #ranking > 0 and ranking or nil
    end
    return kperf.save(path, tables, saving)
  end
  all:save(path, saving)
end)

local branches = edges:sum("count")
print(
  ("%.0f branch%s in %s, %d lost"):format(
    branches,
    branches == 1 and "" or "es",
    kperf.tool.counted(#rows, "sample"),
    source:stats().lost
  )
)
local rankings, headings = rank(rows, edges, options.top)
for _, heading in ipairs(headings) do
  show(heading, rankings[heading])
end
if rankings["Basic blocks"] and #rankings["Basic blocks"] == 0 and branches > 0 then
  kperf.tool.note("basic blocks need the binaries that ran: give their directory as --symbols")
end
