--- Where in a function its samples fall: by source line, and by instruction.
local annotate_text = require("kperf.internal.annotate.text")
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local code = require("kperf.native.code")
local errors = require("kperf.errors")
local internal = require("kperf.internal.table.internal")
local listing = require("kperf.internal.listing")
local native_stack = require("kperf.native.stack")
local schema = require("kperf.internal.table.schema")

---@class kperf.AnnotateOptions
---@field weight? string the column that `percent` adds up: as for `t:top`, or such as "latency"
---@field context? integer how many to list around each sampled one: by default 3 lines, or all instructions
---@field script? boolean only for lines: those of each row's innermost Python, Lua or Java frame
---@field symbols? string for a `.db`: a directory with its binaries

local M = {}

local OPTIONS =
  { weight = check.string, context = check.integer(0), symbols = check.c_string, script = check.boolean }
local MOST_CANDIDATES = 2000

---@param t any
---@param call string
local function require_code(t, call)
  if schema.of(schema.check_table(t, "the first argument of " .. call)).known.func ~= "derived" then
    errors.raise(
      "usage",
      call .. ' needs rows with a sampled "ip" or "stack"',
      "give it those of kperf.sample or kperf.spe"
    )
  end
end

--- The values of `column` that are `name`, else those that are it with parameters.
---@param t kperf.Table
---@param column string
---@param name string
---@return string[] meant
---@return string[] all from the heaviest
local function matching_names(t, column, name)
  local meant, all = {}, {}
  for row in t:top(column):rows() do
    local func = row[column]
    if func == name then
      return { name }, all
    end
    meant[#meant + 1] = func and func:sub(1, #name + 1) == name .. "(" and func or nil
    all[#all + 1] = #all < MOST_CANDIDATES and func or nil
  end
  return meant, all
end

--- The script function whose qualified name ends in `name`, if there is one. Several are an error.
---@param t kperf.Table
---@param name string
---@param candidates string[] gets all script functions
---@return string?
local function qualify(t, name, candidates)
  local meant = {}
  for row in t:top("script_func"):rows() do
    local func = row.script_func
    meant[#meant + 1] = func and func:sub(-#name - 1) == "." .. name and func or nil
    candidates[#candidates + 1] = #candidates < 2 * MOST_CANDIDATES and func or nil
  end
  if meant[2] then
    local remedy = ('give more of its name, as in "%s" or "%s"'):format(meant[1], meant[2])
    errors.raise("usage", ('%d sampled functions are called "%s"'):format(#meant, name), remedy)
  end
  return meant[1]
end

--- The heaviest script function if most rows have one, else the heaviest function.
---@param t kperf.Table
---@return string
local function heaviest(t)
  local first, percent = nil, 0
  if t:has("script_func") then
    for row in t:top("script_func"):rows() do
      -- What could not be named is many functions, and has no lines.
      local is_named = row.script_func and not row.script_func:find("^%[unknown")
      first = first or is_named and row.script_func
      percent = percent + (row.script_func and row.percent or 0)
    end
  end
  return percent > 50 and first or t:top("func", 1)[1].func
end

--- The rows that lie in a function itself, and not in those that it calls. A C++ name may leave
--- out its parameters, and so mean all overloads. One that was only ever inlined is found too.
--- A Python, Lua or Java function takes in the native code that it calls, and its name may leave out
--- its package and class.
---@param t kperf.Table
---@param name? string the heaviest function by default
---@return kperf.Table rows
---@return string name as the program spells it, if only one function was meant
---@return boolean is_script whether it is a runtime's, for the option `script` of `lines`
function M.find(t, name)
  require_code(t, "annotate.find")
  if #t == 0 then
    errors.raise(
      "not_found",
      "there are no samples to annotate",
      "run the program longer, or sample more often"
    )
  end
  name = check.string(name or heaviest(t), "a function's name")
  local in_script = t:has("script_func") and t:where({ script_func = name })
  if in_script and #in_script > 0 then
    return in_script, name, true
  end
  local candidates
  for _, column in ipairs({ "func", "inline_func" }) do
    local meant, all = matching_names(t, column, name)
    if meant[1] then
      return t:where({ [column] = meant }), meant[2] and name or meant[1], false
    end
    candidates = candidates or all
  end
  local hottest = ('the most fell in "%s"'):format(candidates[1])
  local qualified = in_script and qualify(t, name, candidates)
  if qualified then
    return t:where({ script_func = qualified }), qualified, true
  end
  local remedy = errors.suggest(name, candidates, hottest)
  error(errors.new("not_found", ('no sample fell in "%s" itself'):format(name), remedy))
end

--- A row for each of the keys that occurs, with `count`, `percent` and any mean `latency`.
---@param t kperf.Table
---@param keys string[]
---@param weight? string
---@return table[]
local function costs(t, keys, weight)
  weight = weight or schema.weights(t)
  local aggregates = {}
  if weight then
    aggregates.weight = ("sum(%s)"):format(weight)
  end
  if schema.has_number(t, "latency") then
    aggregates.latency = "mean(latency)"
  end
  local groups = t:group(keys, aggregates)
  local total, list = groups:sum(weight and "weight" or "count"), {}
  for row in groups:rows() do
    local cost = row:copy()
    cost.percent = total > 0 and 100 * (cost[weight and "weight" or "count"] or 0) / total or 0
    table.insert(list, cost)
  end
  return list
end

--- A Table of `rows`, with the columns `keys` and then those of their costs.
---@param rows table[]
---@param keys string[]
---@param t kperf.Table that they were worked out from
---@return kperf.Table
local function tabulate(rows, keys, t)
  local names, values = { unpack(keys) }, {}
  table.insert(names, "percent")
  table.insert(names, "count")
  names[#names + 1] = schema.has_number(t, "latency") and "latency" or nil
  for i, row in ipairs(rows) do
    values[i] = {}
    for position, name in ipairs(names) do
      values[i][position] = row[name] or (name == "percent" or name == "count") and 0 or nil
    end
  end
  local units = { percent = "%", latency = t:has("latency") and t:unit("latency") or nil }
  return internal.with_units(build.from_rows(values, names), units)
end

--- Adds the lines of one file to `rows`: the sampled ones, and their neighbours.
---@param rows table[]
---@param file { path?: string, costs: table[] }
---@param text string[]
---@param context integer
local function add_file(rows, file, text, context)
  local listed = 0
  local function add_neighbours(from, to)
    for line = math.max(from, listed + 1), math.min(to, #text) do
      table.insert(rows, { file = file.path, line = line, source = text[line] })
      listed = line
    end
  end
  for i, cost in ipairs(file.costs) do
    local line, following = cost.line or math.huge, file.costs[i + 1]
    add_neighbours(line - context, line - 1)
    cost.source, listed = text[line], line
    table.insert(rows, cost)
    add_neighbours(line + 1, math.min(line + context, (following and following.line or math.huge) - 1))
  end
end

--- The source lines that rows fall on: `file line source percent count`, and where rows have a
--- `latency`, its mean. The heaviest file comes first. Inlined code counts under its own lines.
--- `source` is nil if the file is not here; rows without line information are one row without `file`.
---@param t kperf.Table such as `find` gives
---@param options? kperf.AnnotateOptions
---@return kperf.Table
function M.lines(t, options)
  require_code(t, "annotate.lines")
  options = check.options(options, OPTIONS, "annotate.lines")
  local files, rows = {}, {}
  local keys = options.script and { "script_file", "script_line" } or { "file", "line" }
  for _, cost in ipairs(costs(t, keys, options.weight)) do
    cost.file, cost.line = cost[keys[1]], cost[keys[2]]
    if not files[1] or files[#files].path ~= cost.file then
      table.insert(files, { path = cost.file, costs = {}, percent = 0, number = #files })
    end
    table.insert(files[#files].costs, cost)
    files[#files].percent = files[#files].percent + cost.percent
  end
  table.sort(files, function(a, b)
    return a.percent > b.percent or a.percent == b.percent and a.number < b.number
  end)
  local read = listing.reader(options.script and native_stack.of_scripts(t) or t, options.symbols)
  for _, file in ipairs(files) do
    add_file(rows, file, file.path and read(file.path) or {}, options.context or 3)
  end
  return tabulate(rows, { "file", "line", "source" }, t)
end

--- Every instruction of the functions that rows fall in: `ip instruction percent count`, and where
--- rows have a `latency`, its mean. `ip` is the address in the ELF file, so `func`, `file` and `line`
--- follow from it. Of the kernel and JIT code there are only the sampled addresses, with no
--- `instruction`.
---@param t kperf.Table such as `find` gives
---@param options? kperf.AnnotateOptions
---@return kperf.Table
function M.instructions(t, options)
  require_code(t, "annotate.instructions")
  options = check.options(options, OPTIONS, "annotate.instructions")
  if options.script then
    errors.raise("usage", "a script function has no instructions to list", "give `script` to annotate.lines")
  end
  local instructions, positions = code.around(t, options.symbols)
  local rows = {}
  for position = 1, #instructions do
    rows[position] = {}
  end
  for _, cost in ipairs(costs(build.add(t, "position", positions), { "position" }, options.weight)) do
    rows[cost.position] = cost
  end
  local figures = tabulate(rows, {}, t)
  local parts = schema.parts(instructions)
  for _, part in ipairs(schema.parts(figures)) do
    table.insert(parts, part)
  end
  local all = schema.assemble(instructions, parts):sort("module", "ip")
  return options.context and annotate_text.near_samples(all, options.context) or all
end

--- The text of what `lines` or `instructions` gave, as the tool prints it.
---@param t kperf.Table
---@param options? kperf.ListingOptions
---@return string
function M.format(t, options)
  return annotate_text.format(schema.check_table(t, "the first argument of annotate.format"), options)
end

return M
