--- The heap source: a row for each sampled block, from a preloaded library or from uprobes.
local Account = require("kperf.internal.source.account")
local allocators = require("kperf.internal.trace.allocators")
local check = require("kperf.check")
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local files = require("kperf.internal.bpf.points.files")
local holders = require("kperf.internal.bpf.points.holders")
local host = require("kperf.native.host")
local native = require("kperf.native.heap")
local native_links = require("kperf.native.links")
local native_target = require("kperf.native.target")
local points = require("kperf.internal.bpf.points")
local registry = require("kperf.internal.source.registry")
local ring = require("kperf.internal.trace.ring")
local truncation = require("kperf.internal.source.truncation")
local units = require("kperf.internal.units")

---@class kperf.HeapOptions: kperf.SourceOptions
---@field period? string|integer about one allocation in so many bytes is a row: "512KiB"; with 1, each is
---@field method? "preload"|"uprobes" by default a command that has yet to start preloads, if it can
---@field min_dur? string such as "1ms": only blocks that lived so long are rows
---@field stack? boolean false for rows without stacks
---@field symbols? string a directory with more debug files
---@field ring? string|integer the size of the buffer that the target writes to: "32MiB"

--- What a live heap source has beside the verbs.
---@class kperf.HeapTraits: kperf.SourceTraits
---@field live fun(): kperf.Table
---@field peak fun(): number

local M = {}

local DEFAULT_PERIOD = 512 * 1024
local MOST_PERIOD = 2 ^ 30

local UPROBES_COST = "uprobes add some microseconds to each allocation and free%s\n"
  .. "  a dynamically linked command that kperf-lua launches is sampled from within, at almost no cost"

--- The commands that have the library, which serves one source.
local preloading = setmetatable({}, { __mode = "k" })

---@type kperf.Check
local function check_period(value, what)
  local period = units.size(value, what)
  return period >= 1 and period <= MOST_PERIOD and period or check.refuse(what, "from 1 to 1GiB", value)
end

---@param target kperf.Target|kperf.Process
---@return string? reason
local function why_not_preload(target)
  if not target.held then
    return "only a launched command that has yet to start can"
  elseif preloading[target] then
    return "another heap source has done so"
  elseif allocators.is_built_in(target) then
    return "the program has its allocator linked in"
  end
  local is_elf, found = pcall(files.find, "", target)
  return is_elf and not found[1].code:facts().is_dynamic and "the program is linked statically" or nil
end

--- Sets a probe that the target's children inherit, or else in each of its present processes. It never goes in
--- every process that has the file, since on the C library's malloc that slows the whole machine.
---@param links kperf.native.Links
---@param program integer
---@param place kperf.bpf.Place
---@param target kperf.Target
local function attach(links, program, place, target)
  if native_links.is_machine(target.native) then
    points.attach(links, program, place, target)
  elseif links:inherit(program, place.sites[1], target.native, place.name) then
    return
  end
  for _, pid in ipairs(native_links.processes(target.native)) do
    ---@param tid integer
    local function attach_to(tid)
      links:attach(program, place.sites[1], target.native, place.name, tid)
    end
    if native_target.live_thread(pid) == pid then
      attach_to(pid)
    end
    holders.follow(links, pid, attach_to)
  end
end

---@param options table
---@param request kperf.native.HeapRequest
---@return kperf.Driver
---@return kperf.native.Links
local function probe(options, request)
  local hooks, links = allocators.hooks(options.target), native_links.new()
  local driver, programs = native.probe(options.target.native, request)
  cleanup.on_error(function()
    for _, hook in ipairs(hooks) do
      attach(links, programs[hook.program], hook.place, options.target)
    end
  end, function()
    links:close()
    driver:close()
  end)
  if not options.method then
    host.warn(UPROBES_COST:format(links:is_inherited() and "" or ", and miss later children"))
  end
  return driver, links
end

---@param is_preloaded boolean
---@return table<string, kperf.LossWarning>
local function warnings_for(is_preloaded)
  local warnings = ring.warnings()
  function warnings.lost(stats)
    if stats.missed == stats.lost then
      return ("calls of the allocator that gave no row: %d\n  %s"):format(
        stats.lost,
        "they threw, or returned where no probe is"
      )
    end
    return ("lost %d records of allocations and frees, so some blocks are missing, or seem never freed\n  %s"):format(
      stats.lost,
      is_preloaded and "raise `period` or `ring`, or let the script wait more often"
        or "raise `ring` or `memory`"
    )
  end
  function warnings.truncated(stats)
    if Account.is_notable(stats.truncated, stats.rows) then
      return ("%d stacks end in [truncated]\n  %s"):format(
        stats.truncated,
        truncation.explain(stats, { walks = true })
      )
    end
  end
  function warnings.untraced(stats)
    return ("programs that were run after a change of user or root are not traced: %d\n  %s"):format(
      stats.untraced,
      "run kperf-lua as that user, or attach with -p"
    )
  end
  return warnings
end

---@param options table
---@return kperf.Driver
---@return kperf.HeapTraits
local function capture(options)
  local target, period = options.target, options.period or DEFAULT_PERIOD
  local obstacle = options.method ~= "uprobes" and why_not_preload(target)
  if obstacle and options.method then
    errors.raise("unsupported", "cannot preload the heap's library: " .. obstacle, "use uprobes")
  end
  local request = {
    period = period,
    min_dur = options.min_dur,
    stack = options.stack ~= false,
    memory = options.memory,
    ring = options.ring,
    symbols = options.symbols,
  }
  local is_preloaded = obstacle == nil
  local driver, links
  if is_preloaded then
    driver, preloading[target] = native.preload(target.native, request, target.launch), true
  else
    driver, links = probe(options, request)
  end
  driver:enable(not options.paused)
  return driver,
    {
      noun = "blocks",
      facts = { method = is_preloaded and "preload" or "uprobes", period = ("%d"):format(period) },
      warnings = warnings_for(is_preloaded),
      adopt = links and function(source)
        source.ended:listen(function()
          links:close()
        end)
      end,
      live = function()
        return native.live(driver)
      end,
      peak = function()
        return native.peak(driver)
      end,
    }
end

---@type fun(options?: kperf.HeapOptions): kperf.Source
M.open = registry.register("heap", {
  call = "trace.heap",
  options = {
    period = check_period,
    method = check.one_of({ "preload", "uprobes" }),
    min_dur = units.duration,
    stack = check.boolean,
    symbols = check.c_string,
    ring = units.size,
  },
  settings = { "period", "method", "ring", "symbols" },
  defaults = { period = DEFAULT_PERIOD },
  driver = capture,
  replay = function(options)
    return { where = options.min_dur and { dur = { min = options.min_dur } } }
  end,
})

return M
