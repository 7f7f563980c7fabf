--- A script's own command-line options.
local arguments = require("kperf.internal.run.arguments")
local check = require("kperf.check")
local errors = require("kperf.errors")
local run = require("kperf.internal.run")
local units = require("kperf.internal.units")

--- One option. Its key `min_dur` is typed `--min-dur`.
---@class kperf.Option
---@field help? string
---@field default? any
---@field type? "string"|"number"|"integer"|"boolean"|"duration"|"size" that of the default, else string
---@field short? string one letter
---@field choices? string[]
---@field list? boolean it may be repeated, and gives a list
---@field split? boolean a list whose values are words, so that one may hold several between commas
---@field min? number the least that a number may be
---@field required? boolean
---@field position? integer it is that argument without a dash, from 1
---@field metavar? string what help calls its value

--- Options by name, each described or just as its default. The first string of the list part goes
--- above them in the help, and the second below.
---@alias kperf.Options table<string|integer, kperf.Option|string|number|boolean>

local M = {}

M.TARGET_HELP = [[
Target:
   -- COMMAND ARG...     Run a command; beside another target it only times the run.
   -p PID[,PID]          Running processes, with their later threads and children; PID+ adds their present children.
   -t TID[,TID]          Single threads.
   -G CGROUP[,CGROUP]    Control groups.
   -a                    The whole machine.
   -C CPULIST            These CPUs, alone or with one of the four above.
   -i RECORDING          A perf.data or .db file, on its own clock; - is standard input.
   -d DURATION           End the run after this long, as in 10s.
]]

--- Each takes the text that was typed.
---@type table<string, kperf.Check>
local CONVERTERS = {
  string = check.string,
  boolean = check.boolean,
  size = units.size,
  number = function(text, what)
    local number = tonumber(text)
    return check.number(number == number and number or text, what)
  end,
  integer = function(text, what)
    local number = tonumber(text)
    return number and number % 1 == 0 and number or check.refuse(what, "a whole number", text)
  end,
  duration = units.duration_text,
}

local FIELDS = {
  help = check.string,
  default = function(value)
    return value
  end,
  type = check.one_of(check.sorted_keys(CONVERTERS)),
  short = function(value, what)
    local flag = "-" .. check.string(value, what):gsub("^%-", "")
    if not flag:find("^%-%a$") or flag == "-h" or arguments.HOST_OPTIONS[flag] ~= nil then
      check.refuse(what, "one letter other than the host's a, C, d, G, h, i, p and t", value)
    end
    return flag
  end,
  choices = check.list_of(check.string),
  list = check.boolean,
  split = check.boolean,
  min = check.number,
  required = check.boolean,
  position = check.integer(1),
  metavar = check.string,
}

--- Checks the declarations, and gives them in the order of the help.
---@param declared kperf.Options
---@return table[]
local function normalize(declared)
  local options, shorts = {}, {}
  for name, value in pairs(check.table(declared, "the argument of kperf.options")) do
    if type(name) == "string" then
      local fields = type(value) == "table" and value or { default = value }
      local option = check.options(fields, FIELDS, "kperf.options")
      option.name = name
      option.list = option.list or option.split
      option.type = option.type or CONVERTERS[type(option.default)] and type(option.default) or "string"
      option.metavar = option.metavar or name:upper()
      local prefix = option.type == "boolean" and option.default and "--no-" or "--"
      option.label = option.position and option.metavar or prefix .. name:gsub("_", "-")
      if option.short and shorts[option.short] then
        errors.raise("usage", "two options are both " .. option.short, "give each a letter of its own")
      elseif option.type == "duration" and option.default and not option.list then
        units.duration(option.default, "the default of " .. option.label)
      end
      shorts[option.short or ""] = true
      table.insert(options, option)
    else
      check.string(value, "the help text of kperf.options")
    end
  end
  table.sort(options, function(a, b)
    local first, second = a.position or math.huge, b.position or math.huge
    return first < second or first == second and a.name < b.name
  end)
  return options
end

---@param option table
---@return string
local function help_of(option)
  local notes = {}
  if option.choices then
    table.insert(notes, table.concat(option.choices, ", "))
  end
  if option.default and option.type ~= "boolean" then
    local default = option.default
    table.insert(notes, "default: " .. (type(default) == "table" and table.concat(default, ", ") or default))
  end
  local help = option.help or ""
  return #notes == 0 and help or ("%s (%s)"):format(help, table.concat(notes, "; ")):match("^%s*(.*)")
end

--- The value that `text` stands for.
---@param option table
---@param text any
---@return any
local function convert(option, text)
  if option.choices then
    text = check.one_of(option.choices)(text, option.label)
  end
  local value = CONVERTERS[option.type](text, option.label)
  if option.min and value < option.min then
    local kind = option.type == "integer" and "a whole number" or "a number"
    check.refuse(option.label, ("%s of at least %g"):format(kind, option.min), value)
  end
  return value
end

---@param option table
---@param typed any what argparse found
---@return any
local function value_of(option, typed)
  local function one(text)
    return convert(option, text)
  end
  if typed ~= nil then
    return (option.split and check.words_of(one) or option.list and check.list_of(one) or one)(
      typed,
      option.label
    )
  elseif option.list then
    return type(option.default) == "table" and { unpack(option.default) } or { option.default }
  elseif option.type == "boolean" then
    return option.default or false
  end
  return option.type == "size" and option.default and one(option.default) or option.default
end

---@param parser table argparse's
---@param option table
---@return table element
local function declare(parser, option)
  local names = option.short and option.short .. " " .. option.label or option.label
  local counts = option.list and { "*", "+" } or { option.position and "?" or "0-1", "1" }
  local count, label = counts[option.required and 2 or 1], names:gsub(" ", ", ")
  local element
  if option.position then
    element = parser:argument(option.label):args(count):argname(option.label)
  elseif option.type ~= "boolean" then
    element, label = parser:option(names):count(count):argname(option.metavar), label .. " " .. option.metavar
  else
    element = parser:flag(names):action(option.default and "store_false" or "store_true")
  end
  -- argparse would give each form of an option a line of its own.
  function element._get_label_lines()
    return { label }
  end
  return element:target(option.name):description(help_of(option))
end

--- argparse takes the -3 of `--top -3` for an option, but understands `--top=-3`. And the shell
--- has made two words of the value of `--by func, module`.
---@param words string[]
---@param options table[]
---@return string[]
local function join_values(words, options)
  local takes_value = {}
  for _, option in ipairs(options) do
    if option.type ~= "boolean" and not option.position then
      takes_value[option.label] = option
      takes_value[option.short or option.label] = option
    end
  end
  local joined = {}
  for _, word in ipairs(words) do
    local last, earlier = joined[#joined], takes_value[joined[#joined - 1]]
    if word:find("^%-%.?%d") and takes_value[last] then
      joined[#joined] = takes_value[last].label .. "=" .. word
    elseif earlier and earlier.list and arguments.continues(last, word) then
      joined[#joined] = last .. word
    else
      table.insert(joined, word)
    end
  end
  return joined
end

--- What to do about argparse's complaint.
---@param problem string
---@param options table[]
---@param remedy string
---@return string
local function advise(problem, options, remedy)
  local unknown = problem:match("^unknown option '(.-)'")
  if unknown == "-l" then
    return "to load a module, put -l before the script's or tool's name; " .. remedy
  elseif unknown then
    local labels = { "--help", unpack(check.sorted_keys(arguments.HOST_OPTIONS)) }
    for _, option in ipairs(options) do
      labels[#labels + 1] = not option.position and option.label or nil
    end
    return errors.suggest(unknown, labels, remedy)
  end
  return problem:find("^too many")
      and "a command to run goes after --, and a value with spaces in quotes; " .. remedy
    or remedy
end

---@param declared kperf.Options
---@param options table[]
---@param name string the script's command
---@param takes_target boolean
---@return table parser argparse's
local function new_parser(declared, options, name, takes_target)
  local parser, elements = require("argparse")(name):add_help(false):usage_max_width(100), {}
  for i, option in ipairs(options) do
    elements[i] = declare(parser, option)
  end
  table.insert(
    elements,
    parser:flag("-h --help", "Show this help."):action(function()
      print(parser:get_help())
      run.exit(0)
    end)
  )
  parser:group("Options", unpack(elements))
  local epilog = { takes_target and M.TARGET_HELP:gsub("\n$", "") or nil }
  epilog[#epilog + 1] = declared[2] --[[@as string?]]
  parser:usage(parser:get_usage() .. (takes_target and " [TARGET]" or ""))
  return parser({ description = declared[1], epilog = epilog[1] and table.concat(epilog, "\n\n") })
end

--- Parses `words`. It leaves the host for `--help`, and with status 2 for a mistake.
---@param declared kperf.Options
---@param words string[] with the script's name at 0
---@param takes_target? boolean whether the help describes targets: true by default
---@return table<string, any> values by name
---@return table<string, string> given how each option that was given is typed, by name
function M.parse(declared, words, takes_target)
  local options = normalize(declared)
  local name = "kperf-lua " .. (words[0] or "")
  local see_help = ("`%s --help` lists the options"):format(name)

  -- Loading argparse is a good part of a short run.
  local needs_parser = #words > 0
  for _, option in ipairs(options) do
    needs_parser = needs_parser or option.required
  end
  local ok, found = true, {}
  if needs_parser then
    ok, found = new_parser(declared, options, name, takes_target ~= false):pparse(join_values(words, options))
  end
  local dashed = not ok and (" " .. table.concat(words, " ")):match(" (\226\128[\144-\149]%S+)")
  if dashed then
    run.refuse_command_line(
      ('"%s" starts with a typographic dash'):format(dashed),
      "type - or -- there; " .. see_help
    )
  elseif not ok then
    local problem = tostring(found):match("[^\n]*")
    run.refuse_command_line(problem, advise(problem, options, see_help))
  end

  local values, given = {}, {}
  for _, option in ipairs(options) do
    local typed = found[option.name]
    if option.list and typed and #typed == 0 then
      typed = nil
    end
    local converted, value = pcall(value_of, option, typed)
    if not converted then
      run.refuse_command_line(value.cause, value.remedy or see_help)
    end
    values[option.name], given[option.name] = value, typed ~= nil and option.label or nil
  end
  return values, given
end

return M
