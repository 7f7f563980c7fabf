--- Spans: the calls of a function, or the stretches between two probe points.
local check = require("kperf.check")
local errors = require("kperf.errors")
local go = require("kperf.internal.bpf.go")
local native = require("kperf.native.spans")
local native_links = require("kperf.native.links")
local planner = require("kperf.internal.directory.plan")
local points = require("kperf.internal.bpf.points")
local span_ends = require("kperf.internal.trace.span_ends")
local span_fields = require("kperf.internal.trace.span_fields")
local tracer = require("kperf.internal.trace.tracer")

---@class kperf.SpanOptions: kperf.TraceOptions
---@field call? string "FILE:FUNCTION", a function of the target's program, or a uprobe or kprobe
---@field from? string a probe point, in place of `call`
---@field to? string the probe point that ends the thread's latest open span
---@field events? kperf.Events a column each, with the thread's count of it inside the span
---@field fields? fun(e: any): table a probe that gives columns as a span begins, as `{ sql = bpf.ustr(e.arg1) }`
---@field results? fun(e: any): table the same as it ends; that of a function has `e.ret`

local M = {}

local OPTIONS = {
  call = check.c_string,
  from = check.c_string,
  to = check.c_string,
  fields = check.func,
  results = check.func,
  events = function(value, what)
    return type(value) == "table" and value or check.c_string(value, what)
  end,
}

local POINT_PROGRAMS = {
  "begin_at_probe",
  "begin_at_tracepoint",
  "begin_at_raw",
  "end_at_probe",
  "end_at_tracepoint",
  "end_at_raw",
  "end_at_jump",
  "end_in_caller",
  "end_after_return",
}

--- Indexes in struct pt_regs.
local REGISTERS =
  { x64 = { ip = 16, stack = 19, goroutine = 1 }, arm64 = { ip = 32, stack = 31, goroutine = 28, link = 30 } }

local OWN_COLUMNS = " time dur pid tid comm goroutine depth partial stack unfinished "

---@param events kperf.Events?
---@return kperf.PlanColumn[]
local function plan_events(events)
  local columns = events and planner.resolve({ events = events }).columns or {}
  if #columns > native.MAX_EVENTS then
    local cause = ("a span can carry %d events, not %d"):format(native.MAX_EVENTS, #columns)
    errors.raise("usage", cause, "open a second source for the rest")
  end
  for _, column in ipairs(columns) do
    if not column.spec then
      local cause = ('cannot read "%s" inside a span: a script defines it'):format(column.name)
      errors.raise("unsupported", cause, "count it beside the spans, with kperf.count")
    elseif OWN_COLUMNS:find(" " .. column.name .. " ", 1, true) then
      local cause = ('spans have a column "%s" of their own'):format(column.name)
      errors.raise("usage", cause, "give the event another name")
    end
  end
  return columns
end

---@param hooks kperf.SpanHook[]
---@param has_events boolean
---@return string[]
local function unwanted_programs(hooks, has_events)
  local unwanted, wanted = has_events and {} or { "on_switch", "on_resume" }, {}
  for _, hook in ipairs(hooks) do
    wanted[hook.program] = true
  end
  for _, program in ipairs(POINT_PROGRAMS) do
    unwanted[#unwanted + 1] = not wanted[program] and program or nil
  end
  return unwanted
end

---@param links kperf.native.Links
---@param program integer
---@param hook kperf.SpanHook
---@param target kperf.Target
---@return boolean is_attached
local function attach(links, program, hook, target)
  local ok, failure = pcall(points.attach, links, program, hook.place, target)
  local err = failure --[[@as kperf.Error]]
  -- A call whose return address the kernel cannot probe ends at its tail call instead.
  if not ok and not (hook.program == "end_in_caller" and errors.is(err) and err.code == "unsupported") then
    error(err, 0)
  end
  return ok
end

--- Adds the script's columns, and gives their names.
---@param columns kperf.RingColumn[]
---@param fields kperf.SpanFields
---@return string?
local function add_fields(columns, fields)
  local taken, names = OWN_COLUMNS, {}
  for _, column in ipairs(columns) do
    taken = taken .. column.name .. " "
  end
  for i, column in ipairs(fields.columns) do
    if taken:find(" " .. column.name .. " ", 1, true) then
      fields:close()
      errors.raise("usage", ('spans have a column "%s" already'):format(column.name), "choose another name")
    end
    taken, names[i], columns[#columns + 1] = taken .. column.name .. " ", column.name, column
  end
  return names[1] and table.concat(names, ",")
end

---@param options table
---@return kperf.Tracer
local function describe(options)
  local plan, events = span_ends.plan(options), plan_events(options.events)
  local fields = span_fields.compile(options, plan)
  -- The ends are attached first, so that no span begins unable to end.
  local hooks = plan.ends
  for _, hook in ipairs(plan.beginnings) do
    table.insert(hooks, hook)
  end
  local columns, switch_events = { { name = "depth", type = "unsigned" } }, 0
  for i, event in ipairs(events) do
    table.insert(columns, { name = event.name, field = "event" .. i, type = "unsigned", unit = event.unit })
    switch_events = switch_events + (native.is_switch(event.spec) and 2 ^ (i - 1) or 0)
  end
  columns[#columns + 1] = plan.has_partial and { name = "partial", type = "bool" } or nil

  local go_program = plan.is_go and hooks[1].place.file or nil
  if go_program and options.goroutines == nil then
    options.goroutines = go.is_known(go_program)
  end

  local registers, links = REGISTERS[jit.arch], native_links.new()
  return {
    object = "spans",
    noun = "spans",
    columns = columns,
    tally = "abandoned",
    maps = fields.maps,
    facts = {
      fields = add_fields(columns, fields),
      span = options.call or ("%s to %s"):format(options.from, options.to),
      go_program = go_program and go_program.path,
      nests = options.call and "calls",
    },
    why_missed = "too many spans were open at once: is there an end for each beginning?",
    unwanted = unwanted_programs(hooks, #events > 0),
    settings = {
      by_stack_pointer = plan.by_stack_pointer,
      ends_and_begins = plan.ends_and_begins,
      ip_register = registers.ip,
      stack_register = registers.stack,
      link_register = registers.link,
      goroutine_register = plan.is_go and registers.goroutine,
      event_count = #events,
      switch_events = switch_events,
      fields_bytes = fields.settings.fields_bytes,
      results_bytes = fields.settings.results_bytes,
    },
    prepare = function(descriptors)
      for i, event in ipairs(events) do
        native.install(options.target.native, descriptors.maps.counters, i, event.spec)
      end
      for _, hook in ipairs(hooks) do
        fields:attach(hook, true)
        if attach(links, descriptors.programs[hook.program], hook, options.target) then
          fields:attach(hook, false)
        end
      end
    end,
    on_stop = function()
      links:close()
      fields:close()
    end,
  }
end

--- Rows have `depth`, which is 0 unless the span is inside another, and a column for each event,
--- field and result.
---@type fun(options: kperf.SpanOptions): kperf.Source
M.open = tracer.register("spans", {
  options = OPTIONS,
  settings = { "call", "from", "to", "events", "fields", "results" },
  describe = describe,
})

return M
