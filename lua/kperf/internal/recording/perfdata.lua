--- Reads the perf.data of perf, simpleperf and hiperf.
local Account = require("kperf.internal.source.account")
local Cursor = require("kperf.internal.recording.cursor")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local merged = require("kperf.internal.merged")
local native = require("kperf.native.perfdata")
local spe = require("kperf.internal.recording.spe")
local truncation = require("kperf.internal.source.truncation")

---@class kperf.PerfdataReader: kperf.Reader
---@field package file kperf.native.Perfdata
---@field package path string
---@field package options kperf.OpenOptions
local Reader = {}
Reader.__index = Reader

local M = {}

local AUX_SPE = 4
local AUX_NAMES = { "Intel PT", "Intel BTS", "CoreSight" }
local DEFAULT_MEMORY = 256 * 2 ^ 20
local STACKS = { [false] = "none", scripts = "scripts" }

---@type table<string, kperf.LossWarning>
local WARNINGS = {
  lost = function(stats)
    return ("%d records were lost while it was recorded\n  %s"):format(
      stats.lost,
      "record less often, or with larger buffers (perf record -m)"
    )
  end,
  late = function(stats)
    return ("%d samples are stored too far from their time, so batches overlap and names may be missing\n  %s"):format(
      stats.late,
      "raise `memory`"
    )
  end,
  orphaned = function(stats)
    return ("left out %d samples of events that the file does not describe\n  %s"):format(
      stats.orphaned,
      "the file is damaged: copy or record it again"
    )
  end,
  throttled = function(stats)
    return ("the kernel held sampling back %d times while it was recorded\n  %s"):format(
      stats.throttled,
      "busy moments are under-counted: record less often"
    )
  end,
  other_events = function()
    return "the rows are of several events, whose periods do not add up\n"
      .. "  choose one with `event`, or group by the column of that name"
  end,
}

--- A source's own `rows` leaves out those that were read ahead.
---@param stats table<string, any>
---@param read number
---@param is_own boolean the file is ours, so its stacks were unwound before they were saved
---@return string?
local function truncated_warning(stats, read, is_own)
  if Account.is_notable(stats.truncated, read) then
    local remedy = "some code lacks frame pointers: record with --call-graph dwarf"
    if is_own then
      remedy = "they were cut when they were recorded, and that run's warning gave the cause"
    elseif stats.stack == "dwarf" then
      remedy = truncation.explain(stats, {
        no_caller = "give the recorded binaries as `symbols`",
        deep = "record larger dumps (--call-graph dwarf,65528)",
      })
    end
    return ("%d of %d stacks end in [truncated]\n  %s"):format(stats.truncated, read, remedy)
  end
end

--- "cycles" for "cycles:ppp", "cpu-cycles" and "cpu_core/cycles,period=9/u".
---@param name string
---@return string
local function plain_name(name)
  name = (name:match("^[^/]*/([^/,=]+)[,/]") or name:match("^([^/]+)/%w+=") or name):gsub(
    ":[ukhIGHpPSDWeb]+$",
    ""
  )
  return (native.generic_name(name) or name):lower()
end

--- The positions of the events that `wanted` names: exactly, or else but for PMU and modifiers.
---@param events kperf.RecordedEvent[]
---@param wanted string
---@return integer[]
local function select_events(events, wanted)
  local exact, alike, names = {}, {}, {}
  local plain = plain_name(wanted)
  -- Whoever says ":u" does not mean ":k".
  local is_bare = not wanted:find("/") and not wanted:find(":[ukhIGHpPSDWeb]+$")
  for i, event in ipairs(events) do
    names[i] = event.name
    if event.name == wanted then
      table.insert(exact, i)
    elseif
      event.name:lower() == wanted:lower()
      or is_bare and (plain_name(event.name) == plain or event.generic == plain)
    then
      table.insert(alike, i)
    end
  end
  if not (exact[1] or alike[1]) then
    errors.unknown("event in the recording", wanted, names, "not_found")
  end
  return exact[1] and exact or alike
end

---@return table<string, any>
function Reader:info()
  local info = self.file:info()
  info.format, info.events, info.aux_kind = "perf.data", self.file:events(), nil
  return info
end

---@return string[]
function Reader:names()
  if self.file:info().aux_kind ~= AUX_SPE then
    return { "sample" }
  end
  for _, event in ipairs(self.file:events()) do
    if event.sampled and not event.name:find("^arm_spe") then
      return { "sample", "spe" }
    end
  end
  return { "spe" }
end

--- What all the chosen events have in common, for the stats.
---@param events kperf.RecordedEvent[]
---@param chosen integer[]
---@return { event: string?, stack: string?, branch_filter: string?, read: string?, settings: string? }
local function facts_of(events, chosen)
  local facts, seen = {}, {}
  for i = 1, chosen[1] and #chosen or #events do
    local event = events[chosen[i] or i]
    if chosen[1] or event.sampled then
      table.insert(seen, event.name)
      facts.stack = facts.stack or event.stack
      facts.branch_filter = facts.branch_filter or event.branch_filter
    end
  end
  facts.event = not seen[2] and seen[1] or nil
  local read = {}
  for _, event in ipairs(events) do
    table.insert(read, event.read and event.name or nil)
  end
  facts.read = read[1] and table.concat(read, " ")
  return facts
end

--- The settings that export/perfdata.lua has noted, in a file of ours.
---@param info table<string, any>
---@return string?
local function own_settings(info)
  return (info.version or ""):match("^kperf%-lua %S+ with (.+)")
end

--- The rate or period of the chosen events, as source/settings.lua writes it, if they have the same.
---@param events kperf.RecordedEvent[]
---@param chosen integer[]
---@return string?
local function settings_of(events, chosen)
  local common
  for i = 1, chosen[1] and #chosen or #events do
    local event = events[chosen[i] or i]
    if event.sampled then
      local own = event.hz and ("hz=%d period=default backend=perf"):format(event.hz)
        or ("hz=default period=%.16g backend=perf"):format(event.period)
      if common and common ~= own then
        return nil
      end
      common = own
    end
  end
  return common
end

---@param name string
---@param options table
---@return kperf.Cursor
function Reader:cursor(name, options)
  if name == "spe" then
    local cursor = spe.perfdata_cursor(self.file, options, self.options)
    local facts = assert(cursor.traits.facts)
    facts.settings = own_settings(self.file:info())
      or self.file:info().command and facts.period and "period=" .. facts.period
      or nil
    return cursor
  elseif options.midr then
    errors.raise(
      "usage",
      ('option "midr" is for SPE records, and %s has none'):format(self.path),
      "leave it out"
    )
  elseif options.symbols then
    self.file:search(options.symbols)
  end
  local aux_kind = self.file:info().aux_kind
  if aux_kind and aux_kind ~= AUX_SPE then
    local kind = AUX_NAMES[aux_kind] or ("kind %d"):format(aux_kind)
    host.warn(
      ("%s also holds a trace (%s), which is not decoded\n  %s"):format(
        self.path,
        kind,
        "`perf inject --itrace` turns it into samples"
      )
    )
  end
  local events = self.file:events()
  local chosen = options.event and select_events(events, options.event) or {}
  local facts = facts_of(events, chosen)
  -- Of other recorders, only one that names its command line has stored its events' rates.
  facts.settings = own_settings(self.file:info())
    or self.file:info().command and settings_of(events, chosen)
    or nil
  local memory = math.min(options.memory or DEFAULT_MEMORY, 2 ^ 46)
  local stacks, only = STACKS[options.stack] or options.stack and "always" or "stored", options.columns
  local without_threads = only and not (only.cpu or only.pid or only.tid or only.comm)
  local samples = self.file:samples(chosen, stacks, memory, without_threads)
  local is_own = (self.file:info().version or ""):find("^kperf%-lua ") ~= nil
  local warnings = merged(WARNINGS, {
    truncated = function(stats)
      return truncated_warning(stats, samples:stats().rows, is_own)
    end,
  })
  return Cursor.new(samples, { noun = "samples", facts = facts, warnings = warnings })
end

function Reader:close()
  self.file:close()
end

---@param path string a file, the directory of `perf record --threads`, or "-" for standard input
---@param options? kperf.OpenOptions
---@return kperf.Reader
function M.open(path, options)
  options = options or {}
  return setmetatable({ file = native.open(path, options.symbols), path = path, options = options }, Reader)
end

return M
