--- The options with which a tool is told what a request is: a function or two points, and its fields.
local errors = require("kperf.errors")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")

local M = {}

--- The fields of well-known USDT probes, by the end of their names.
local KNOWN = {
  ["query__start"] = { provider = "postgres", "sql=bpf.ustr(e.arg1, 1024)" },
}

--- Adds `--from`, `--to`, `--field` and `--result` to a tool's options.
---@param options table<string, kperf.Option>
---@return table<string, kperf.Option> options
function M.with_options(options)
  options.from = { metavar = "POINT", help = "Instead of a function, time from this probe point" }
  options.to = { metavar = "POINT", help = "to this one." }
  options.field = {
    list = true,
    metavar = "NAME=LUA",
    help = "A column taken as a call begins, as in 'url=bpf.ustr(e.arg1)'; may be repeated.",
  }
  options.result = { list = true, metavar = "NAME=LUA", help = "One taken as it ends, as in status=e.ret." }
  return options
end

--- The globals of an expression: Lua's, and a clear refusal of any other.
---@param flag string
---@return table
local function globals_of(flag)
  return setmetatable({}, {
    __index = function(_, name)
      local remedy = "it has `e` and `bpf`, as in 'url=bpf.ustr(e.arg1)'; arguments count from 1"
      return rawget(_G, name) or errors.raise("usage", ("%s has no variable `%s`"):format(flag, name), remedy)
    end,
  })
end

---@param typed string[]
---@param flag string
---@return (fun(e: any): table)?
local function compile(typed, flag)
  local items = {}
  for i, text in ipairs(typed) do
    local name, expression = text:match("^%s*([%a_][%w_]*)%s*=(.+)$")
    if not (name and loadstring("return (" .. expression .. ")")) then
      local cause = ('cannot understand %s "%s"'):format(flag, text)
      errors.raise("usage", cause, "give a name and a Lua expression, as in 'url=bpf.ustr(e.arg1)'")
    end
    items[i] = ("[%q] = (%s)"):format(name, expression)
  end
  local source = "local bpf = ... return function(e) return { %s } end"
  local chunk = assert(loadstring(source:format(table.concat(items, ", ")), "=" .. flag))
  return items[1] and setfenv(chunk, globals_of(flag))(kperf.bpf)
end

--- The options of `kperf.trace.spans` that a tool's command line asks for. PostgreSQL's `query__start` has
--- the field `sql` unless others are given.
---@param tool kperf.Tool
---@return kperf.SpanOptions
function M.span_options(tool)
  local options, fields = tool.options, tool.options.field
  if tool.recording then
    tool:refuse("field result", "on a recording, which has the columns that it was made with")
  elseif not fields[1] and options.from then
    local known = KNOWN[options.from:gsub("%-", "__"):match("^usdt:.*:(.*)$")]
    fields = known and options.from:find(known.provider, 1, true) and known or fields
  end
  return {
    call = options.call,
    from = options.from,
    to = options.to,
    fields = compile(fields, "--field"),
    results = compile(options.result, "--result"),
  }
end

--- The columns that `fields` and `results` gave to spans.
---@param spans kperf.Source|kperf.Table
---@return string[]
function M.field_names(spans)
  local names = {}
  for name in (spans:stats().fields or ""):gmatch("[^,]+") do
    table.insert(names, name)
  end
  return names
end

--- Opens, paused, the spans that a condition is about. A name in it that is not `dur` or a field is an event, which is
--- counted inside each span.
---@param tool kperf.Tool
---@param condition string as typed
---@param expression kperf.Expression
---@return kperf.Source
function M.watch(tool, condition, expression)
  if expression.metrics[1] then
    local cause = ('the metric "%s" cannot be tested on a call'):format(expression.metrics[1])
    errors.raise("usage", cause, "write it out in events, as in 'instructions / cycles < 0.5'")
  end
  local options, is_column, events = M.span_options(tool), { dur = true }, {}
  for _, typed in ipairs({ tool.options.field, tool.options.result }) do
    for _, text in ipairs(typed) do
      is_column[text:match("[%w_]+")] = true
    end
  end
  for _, name in ipairs(expression.events) do
    events[#events + 1] = not is_column[name] and name or nil
  end
  options.events = not tool.recording and events[1] and events or nil
  -- The kernel can drop the calls that a plain limit rules out.
  local limit = condition:match("^%s*dur%s*>=?%s*([%d.]+%s*%a*s)%s*$")
  options.min_dur = limit and pcall(kperf.ns, limit) and limit or nil
  options.paused = true
  return kperf.trace.spans(options)
end

--- One row of a source as a Table, to be saved.
---@param source kperf.Source
---@param row kperf.Row
---@return kperf.Table
function M.row_as_table(source, row)
  local names, values = { "time", "dur", "pid", "tid", "comm", "depth", unpack(M.field_names(source)) }, {}
  for _, name in ipairs(names) do
    values[name] = row[name]
  end
  return internal.with_units(kperf.table({ values }, names), { time = "ns", dur = "ns" })
end

return M
