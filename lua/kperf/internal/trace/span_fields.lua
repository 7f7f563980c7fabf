--- `fields` and `results` of spans. Each function is compiled as a probe that leaves its record in a
--- `bpf.per_thread`, where bpf/span_fields.h finds it a moment later.
local cleanup = require("kperf.internal.cleanup")
local contract = require("kperf.internal.bpf.contract")
local errors = require("kperf.errors")
local layout = require("kperf.internal.bpf.layout")
local merged = require("kperf.internal.merged")
local native = require("kperf.native.spans")
local probes = require("kperf.internal.bpf.probe")
local states = require("kperf.internal.bpf.state")

--- One of the two functions.
---@class kperf.SpanRecord
---@field slot table a `bpf.per_thread`
---@field probe fun(e: any)
---@field places table<kperf.SpanHook, kperf.bpf.Place>

---@class kperf.SpanFields
---@field columns kperf.RingColumn[]
---@field settings table<string, integer>
---@field maps table<string, kperf.native.TracerMap>
---@field package records kperf.SpanRecord[]
---@field package target kperf.Target
---@field package probes kperf.bpf.Probe[]
local Fields = {}
Fields.__index = Fields

local M = {}

--- Whether the kernel runs the programs of a site in the order that they were attached. It puts a new
--- consumer of a uprobe or kprobe first, and kretprobes, being a stack, reverse that again.
---@param site kperf.native.Site
---@return boolean
local function runs_oldest_first(site)
  return site.kind ~= "uprobe" and (site.kind ~= "kprobe" or site.on_return == true)
end

--- Attaches the script's functions that belong before a hook's own program, or else those that belong after.
---@param hook kperf.SpanHook
---@param is_before boolean
function Fields:attach(hook, is_before)
  for _, record in ipairs(runs_oldest_first(hook.place.sites[1]) == is_before and self.records or {}) do
    if record.places[hook] then
      table.insert(self.probes, probes.at(record.places[hook], record.probe, self.target))
    end
  end
end

function Fields:close()
  for _, probe in ipairs(self.probes) do
    probe:close()
  end
  for _, record in ipairs(self.records) do
    record.slot:close()
  end
end

--- Compiles a function once without attaching it, which settles its columns.
---@param option "fields"|"results"
---@param fn fun(e: any): table
---@param hooks kperf.SpanHook[]
---@param changes table to their places
function Fields:add(option, fn, hooks, changes)
  local slot = states.new("per_thread")
  local state = contract.object_of(slot) --[[@as kperf.bpf.State]]
  local record = { slot = slot, places = {} }
  table.insert(self.records, record)
  function record.probe(e)
    -- A firing that is abandoned must not leave the record of an earlier one.
    slot:take()
    slot:set(fn(e))
  end
  local first
  for _, hook in ipairs(hooks) do
    record.places[hook] = hook.program ~= "end_at_jump" and merged(hook.place, changes) or nil
    first = first or record.places[hook]
  end
  if not first then
    errors.raise("unsupported", "`results` needs a function that returns", "leave it out")
  end
  -- Its first statement can be compiled only once the record's type is known.
  probes
    .at(merged(first, { sites = {} }), function(e)
      slot:set(fn(e))
    end, self.target)
    :close()
  local value = assert(assert(state.layout).value)
  if not value.parts then
    local cause = ("`%s` of kperf.trace.spans must return a table of columns"):format(option)
    errors.raise("usage", cause, "as in return { size = e.arg2 }")
  end
  local start = native.ROW_BYTES + (self.settings.fields_bytes or 0) - value.offset
  if start + value.offset + value.size > native.MAX_ROW_BYTES then
    local cause = ("`fields` and `results` can have %d bytes together"):format(
      native.MAX_ROW_BYTES - native.ROW_BYTES
    )
    errors.raise("usage", cause, "read shorter strings")
  end
  for _, part in ipairs(value.parts) do
    if layout.is_stack(part) or part.kind == "kept" then
      local cause = ('"%s" of `%s` is a stack'):format(part.name, option)
      errors.raise("unsupported", cause, "give the spans `stack = true`")
    end
    local column = layout.column(part)
    column.offset, column.missing = start + part.offset, 2 ^ native[option:upper() .. "_BIT"]
    table.insert(self.columns, column)
  end
  self.settings[option .. "_bytes"] = value.size
  self.maps[option .. "_slot"] = { fd = state.fd }
  self.maps.open_fields = self.maps.open_fields or { value_size = state.layout.value_size }
end

---@param options table of `kperf.trace.spans`
---@param plan kperf.SpanEnds
---@return kperf.SpanFields
function M.compile(options, plan)
  local fields =
    { columns = {}, settings = {}, maps = {}, records = {}, probes = {}, target = options.target }
  setmetatable(fields, Fields)
  cleanup.on_error(function()
    if options.fields then
      fields:add("fields", options.fields, plan.ends_and_begins and plan.ends or plan.beginnings, {})
    end
    if options.results then
      local as_return = { kind = "uretprobe", abi = plan.is_go and "go" or nil }
      fields:add("results", options.results, plan.ends, plan.by_stack_pointer and as_return or {})
    end
  end, function()
    fields:close()
  end)
  return fields
end

return M
