--- Shows hot and mispredicted branches, and makes profiles for compilers.
local check = require("kperf.check")
local errors = require("kperf.errors")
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
  local format = kperf.tool.format(path)
  return format == ".fdata" or format == ".prof"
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
  local opened, source = pcall(kperf.sample, wanted)
  if opened then
    return source
  elseif
    stored
    and errors.is(source)
    and source["code"] == "not_found"
    and source["cause"]:find('"fields"', 1, true)
  then
    local remedy = "record with `perf record -b`, or with `kperf-lua branches -o FILE.data`"
    errors.raise("not_found", tool.recording.path .. " has no branch records", remedy)
  end
  error(source, 0)
end

--- What `--only` shows. A column that branches have, such as `module`, is theirs and not their sample's.
---@param samples kperf.Table
---@return kperf.Table
local function filtered(samples)
  if not next(tool.only) then
    return samples
  end
  local of_samples = tool:conditions(samples) or {}
  for _, name in ipairs(check.sorted_keys(of_samples)) do
    if samples:head(0):branches():has(name) then
      of_samples[name] = nil
    end
  end
  return tool:filter((next(of_samples) and samples:where(of_samples) or samples):branches())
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
tool:check_only(columns, columns:branches())
rank(columns, columns:edges(), 0)
if has_profile then
  columns:blocks()
end
local all = tool:record(source):collect()
local rows = filtered(all)
local edges = rows:edges()
tool:save(function(path, saving)
  if is_for_compiler(path) then
    saving.binary, saving.symbols = options.binary, options.symbols
  elseif kperf.tool.format(path) == ".html" then
    local tables = { [source.name] = all }
    for heading, ranking in pairs((rank(rows, edges, ROWS_ON_PAGE))) do
      tables[heading] = #ranking > 0 and ranking or nil
    end
    return kperf.save(path, tables, saving)
  end
  all:save(path, saving)
end)

local branches = edges:sum("count")
local total = next(tool.only) and all:edges():sum("count") or branches
print(
  ("%s%.0f branch%s in %s, %d lost"):format(
    branches < total and ("%.0f of "):format(branches) or "",
    total,
    total == 1 and "" or "es",
    kperf.tool.counted(#all, "sample"),
    source:stats().lost
  )
)
local rankings, headings = rank(rows, edges, options.top)
for _, heading in ipairs(headings) do
  show(heading, rankings[heading])
end
if rankings["Basic blocks"] and #rankings["Basic blocks"] == 0 and branches > 0 then
  kperf.tool.note(
    #edges:where({ to = { min = 1 } }) == 0
        and "basic blocks need the branches' targets, which these records lack"
      or "basic blocks need the binaries that ran, with symbols: give their directory as --symbols"
  )
end
