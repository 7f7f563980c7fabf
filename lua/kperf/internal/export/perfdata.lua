--- Saves and streams samples and SPE records as a perf.data that perf reads.
local cleanup = require("kperf.internal.cleanup")
local host = require("kperf.native.host")
local internal = require("kperf.internal.table.internal")
local native = require("kperf.native.perfdata_output")
local native_spe = require("kperf.native.spe")
local native_table = require("kperf.native.table")
local origin = require("kperf.internal.export.origin")
local schema = require("kperf.internal.table.schema")
local spe_output = require("kperf.native.spe_output")
local tables = require("kperf.internal.table")

---@class kperf.PerfdataStream: kperf.Stream
---@field package output kperf.native.PerfdataOutput
---@field package path string
---@field package lost table<string, number> what was written, by source
---@field package machine? table<string, any> as it was described
---@field package settings? string|number|false those of all its sources; false if they differ
---@field package spe? kperf.native.SpeWriter
local Stream = {}
Stream.__index = Stream

local M = {}

-- The header has a place for each event, which is set aside before the first row.
local STREAMED_EVENTS = 256
local SPE_EVENTS = 8

---@param t kperf.Table
---@return boolean
local function is_spe(t)
  return t:has("op") and (t:has("issue_latency") or t:has("events"))
end

---@param path string
---@param most_events integer
---@return kperf.PerfdataStream
local function create(path, most_events)
  return setmetatable({ output = native.create(path, most_events), path = path, lost = {} }, Stream)
end

---@param stream kperf.PerfdataStream
---@param t kperf.Table
---@return string[] dropped the columns that were left out
local function write_spe(stream, t)
  stream.spe = stream.spe or spe_output.create()
  stream.spe:write(stream.output, t)
  local known, dropped = native_spe.column_names(true), {}
  for _, name in ipairs(t:names()) do
    table.insert(dropped, not known[name] and name or nil)
  end
  return dropped
end

---@param stream kperf.PerfdataStream
---@param t kperf.Table
local function write_rows(stream, t)
  local shown = schema.assemble(t, schema.parts(t, schema.of(t).names))
  local dropped = is_spe(t) and write_spe(stream, shown) or stream.output:samples(shown)
  if dropped[1] then
    local cause = ("%s is saved without %s: perf.data has no place for that"):format(
      stream.path,
      table.concat(dropped, ", ")
    )
    host.warn(cause .. "\n  a .db keeps every column")
  end
end

--- perf's attrs have no place for most settings of a source, so they follow the recorder's version.
---@param stream kperf.PerfdataStream
---@param t kperf.Table
local function describe(stream, t)
  local own = native_table.stats(t).settings or false
  local settings = (not stream.machine or stream.settings == own) and own
  if stream.machine and settings == stream.settings then
    return
  end
  stream.machine, stream.settings = stream.machine or origin.machine(t), settings
  local facts = { version = ("kperf-lua %s%s"):format(host.version, settings and " with " .. settings or "") }
  for name, value in pairs(stream.machine) do
    facts[name] = facts[name] or value
  end
  stream.output:describe(facts)
end

---@param stream kperf.PerfdataStream
---@param name string
---@param t kperf.Table
---@param lost any so far
local function write(stream, name, t, lost)
  describe(stream, t)
  stream.output:describe({ nodes = native_table.stats(t).nodes })
  write_rows(stream, t)
  if type(lost) == "number" and lost > (stream.lost[name] or 0) then
    stream.output:lost(lost - (stream.lost[name] or 0))
    stream.lost[name] = lost
  end
end

--- Runs `work`, and commits it. After a failure the file is closed, as it was before.
---@param stream kperf.PerfdataStream
---@param work fun()
local function commit(stream, work)
  cleanup.on_error(function()
    work()
    stream.output:commit()
  end, function()
    stream:close()
  end)
end

---@param name string
---@param t kperf.Table
---@param totals? table<string, any>
function Stream:append(name, t, totals)
  commit(self, function()
    -- What CPUs made SPE rows is among the source's facts.
    write(self, name, totals and internal.with_stats(t, totals) or t, totals and totals.lost)
  end)
end

function Stream:close()
  self.output:close()
end

---@param path string
---@return kperf.Stream
function M.stream(path)
  local stream = create(path, STREAMED_EVENTS)
  commit(stream, function() end)
  return stream
end

--- The most events that a Table of samples can need: each of its own, with the counters read.
---@param t kperf.Table
---@return integer
local function count_events(t)
  local _, counters = tostring(native_table.stats(t).read or ""):gsub("%S+", "")
  return (t:has("event") and #t:group({ "event" }) or 1) * (1 + counters)
end

--- The format has no names for Tables: those of samples become one, and so do those of SPE.
---@param path string
---@param named kperf.NamedTable[]
function M.save(path, named)
  local samples, spe, whole, events = {}, {}, {}, SPE_EVENTS
  for _, entry in ipairs(named) do
    table.insert(is_spe(entry.table) and spe or samples, entry.table)
  end
  -- A reader looks for the description of SPE's CPUs before the first sample.
  for _, list in ipairs({ spe, samples }) do
    whole[#whole + 1] = list[2] and tables.concat(list) or list[1]
  end
  if samples[1] then
    events = events + count_events(whole[#whole])
  end
  local stream = create(path, events)
  commit(stream, function()
    for i, t in ipairs(whole) do
      write(stream, tostring(i), t, native_table.stats(t).lost)
    end
  end)
  stream:close()
end

return M
