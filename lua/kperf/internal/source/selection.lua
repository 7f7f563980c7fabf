--- Applies a source's options to stored rows. Each selects among them, or must be true of them already.
local check = require("kperf.check")
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local native_stack = require("kperf.native.stack")
local schema = require("kperf.internal.table.schema")
local settings = require("kperf.internal.source.settings")
local shape = require("kperf.internal.source.shape")

--- What a kind of source asks of stored rows, beside the options `event`, `stack` and `columns`.
---@class kperf.Replaying
---@field where? table the rows that it would have captured live, as for `t:where`
---@field needs? table<string, string[]?> by option, the columns that it asks for
---@field physical? boolean whether it asks for physical addresses, whose column may be there but empty
---@field terms? string[] of its event, which cannot be applied afterwards and so must be the stored event's
---@field adapt? fun(cursor: kperf.Cursor, options: table) regroups rows that were stored decoded
---@field settings? table<string, string> see settings.lua
---@field stand_in? string as in kperf.SourceKind
---@field stand_in_needs? string a column without which those rows will not do

local M = {}

local ROWS_FOR_AN_ADDRESS = 16384

--- The name of the stored rows that a source reads.
---@param recording kperf.Recording
---@param options table
---@param request kperf.Replaying
---@return string
function M.name(recording, options, request)
  local stored = {}
  for _, name in ipairs(recording:names()) do
    stored[name] = true
  end
  return not (stored[options.name] or options.is_named) and stored[request.stand_in] and request.stand_in
    or options.name
end

--- Reads the first rows, which the cursor then gives again.
---@param cursor kperf.Cursor
---@param count? integer about how many, unless some were peeked at already
---@return kperf.Table
local function peek(cursor, count)
  if cursor.peek then
    return cursor:peek(count or 1)
  end
  local first, next_rows, load = assert(cursor:next(count or 1)), cursor.next, cursor.load
  cursor.load = false ---@diagnostic disable-line: assign-type-mismatch -- nil would uncover its class's
  function cursor.next()
    cursor.next, cursor.load = next_rows, load
    return first
  end
  return first
end

---@param recording kperf.Recording
---@param cursor kperf.Cursor
---@param needs table<string, string[]?>
local function require_columns(recording, cursor, needs)
  local first
  for _, option in ipairs(check.sorted_keys(needs)) do
    for _, column in ipairs(needs[option]) do
      first = first or peek(cursor)
      if not first:has(column) then
        local cause = ('option "%s" asks for "%s", which %s does not hold'):format(
          option,
          column,
          recording.path
        )
        errors.raise("not_found", cause, "leave the option out, or record again with it")
      end
    end
  end
end

---@param recording kperf.Recording
---@param facts table<string, string?>
---@param terms string[]
local function require_terms(recording, facts, terms)
  local event = (facts.event or ""):lower():gsub("%s", ""):gsub("/", ",")
  local recorded = ("%s,period=%s,"):format(event, facts.period)
  for _, term in ipairs(terms) do
    if not recorded:find("," .. term .. ",", 1, true) then
      local cause = ('the term "%s" cannot change %s, which was recorded without it'):format(
        term,
        recording.path
      )
      errors.raise("usage", cause, "leave it out; `where` filters by the columns")
    end
  end
end

--- The events of decoded rows that `wanted` names: exactly, or else as a part of their names.
---@param recording kperf.Recording
---@param name string of the stored rows
---@param cursor kperf.Cursor
---@param wanted string
---@return string[]? events nil if that is all the rows
local function choose_events(recording, name, cursor, wanted)
  local events, is_column = { cursor.traits.facts.event }, false
  if not events[1] and not recording:decodes() and peek(cursor):has("event") then
    for row in recording:table(name):group("event"):rows() do
      table.insert(events, row.event)
    end
    is_column = true
  end
  local alike = {}
  for _, event in ipairs(events) do
    if event == wanted then
      return is_column and { event } or nil
    end
    alike[#alike + 1] = event:lower():find(wanted:lower(), 1, true) and event or nil
  end
  if not alike[1] then
    local remedy = events[1] and "it holds " .. table.concat(events, ", ")
      or "it names no event: leave `event` out"
    errors.raise("not_found", ('%s holds no rows of the event "%s"'):format(recording.path, wanted), remedy)
  end
  return is_column and alike or nil
end

--- `rows` with a `stack` of one frame for each `ip`.
---@param rows kperf.Table
---@return kperf.Table
local function with_leaf_stacks(rows)
  local parts = schema.parts(rows)
  table.insert(parts, { name = "stack", from = native_stack.of_addresses(rows) })
  return schema.assemble(rows, parts)
end

---@param where? table
---@param adds_stack? boolean
---@param keeps? fun(column: string): boolean
---@return (fun(rows: kperf.Table): kperf.Table)?
local function narrowing(where, adds_stack, keeps)
  return (where or adds_stack or keeps)
    and function(rows)
      rows = where and rows:where(where) or rows
      rows = adds_stack and with_leaf_stacks(rows) or rows
      local all, kept = rows:names(), {}
      for _, column in ipairs(all) do
        kept[#kept + 1] = (not keeps or keeps(column)) and column or nil
      end
      return #kept < #all and rows:select(kept) or rows
    end
end

---@param recording kperf.Recording
---@param name string
---@param cursor kperf.Cursor
---@param options table
---@param request kperf.Replaying
---@return (fun(rows: kperf.Table): kperf.Table)?
local function apply(recording, name, cursor, options, request)
  local decodes, asked, where = recording:decodes(), request.settings or {}, request.where
  if decodes then
    asked.symbols, asked.midr = nil, nil
  end
  local first = request.physical and peek(cursor, ROWS_FOR_AN_ADDRESS)
  if
    first
    and #first > 0
    and not (first:has("phys_addr") and #first:where({ phys_addr = { min = 1 } }) > 0)
  then
    local cause = ('option "physical" asks for physical addresses, which %s does not hold'):format(
      recording.path
    )
    errors.raise("not_found", cause, "leave the option out, or record again with it")
  end
  if name ~= options.name and request.stand_in_needs and not peek(cursor):has(request.stand_in_needs) then
    local cause = ("%s has neither SPE records nor memory samples"):format(recording.path)
    errors.raise("not_found", cause, "record with `perf mem record`, or -e arm_spe//")
  end
  local recorded = cursor.traits.facts.settings
  if not recorded and next(asked) then
    recorded = settings.inferred(peek(cursor), cursor.traits.facts, asked)
  end
  settings.require_same(asked, recorded, recording.path)
  require_columns(recording, cursor, request.needs or {})
  require_terms(recording, cursor.traits.facts, request.terms or {})
  -- The reader of a perf.data chooses among its sampled events itself.
  local events = options.event
    and not (decodes and name == "sample")
    and choose_events(recording, name, cursor, options.event)
  if events then
    where = { event = events }
    cursor.traits.facts.event = not events[2] and events[1] or nil
  end
  -- The reader of a perf.data gives samples without call chains their one frame itself.
  local adds_stack = options.stack
    and options.stack ~= "scripts"
    and not (decodes and name == "sample")
    and not peek(cursor):has("stack")
  if adds_stack and not native_stack.of_addresses(peek(cursor)) then
    require_columns(recording, cursor, { stack = { "stack" } })
  end
  if not decodes then
    if request.adapt then
      request.adapt(cursor, options)
    end
    shape.require_same(options, cursor.traits.facts, recording.path)
  end
  local columns = not (decodes and name == "spe") and options.columns
  options.drops_much = where or columns and name == "spe"
  local drops_stack = options.stack == false
    and peek(cursor):has("stack")
    and (peek(cursor):has("ip") or name == "heap")
  return narrowing(where, adds_stack, (columns or drops_stack) and function(column)
    return columns and columns[column] or not columns and column ~= "stack"
  end or nil)
end

--- Opens the stored rows that `options` ask for, or raises if they are not to be had.
---@param recording kperf.Recording
---@param name string from `M.name`
---@param options table
---@param request kperf.Replaying
---@return kperf.Cursor
---@return (fun(rows: kperf.Table): kperf.Table)? narrow is to be applied to all that the cursor gives
function M.open(recording, name, options, request)
  local cursor = recording:cursor(name, options)
  local narrow = cleanup.on_error(function()
    return apply(recording, name, cursor, options, request)
  end, function()
    cursor:close()
  end)
  return cursor, narrow
end

return M
