--- Splits the command line into the host's part and the script's.
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local units = require("kperf.internal.units")
local uv = require("luv")

---@class kperf.CommandLine
---@field script? string a path, or the name of a tool
---@field code? string what followed -e
---@field libraries string[] what followed each -l
---@field request? "help"|"version"
---@field arguments string[] the script's
---@field target? kperf.TargetOptions
---@field recording? string
---@field duration? number nanoseconds
---@field command? string[]

local M = {}

--- The options that the host takes wherever they stand, and what follows each.
---@type table<string, string|false>
M.HOST_OPTIONS = {
  ["-p"] = "PID[,PID]",
  ["-t"] = "TID[,TID]",
  ["-a"] = false,
  ["-C"] = "CPULIST",
  ["-G"] = "CGROUP[,CGROUP]",
  ["-i"] = "RECORDING",
  ["-d"] = "DURATION",
}

local TAKES_LIST = { ["-p"] = true, ["-t"] = true, ["-C"] = true, ["-G"] = true }

local REQUESTS = { ["-h"] = "help", ["--help"] = "help", ["-V"] = "version", ["--version"] = "version" }

---@param flag string
---@param text string such as "12,13", or what pgrep prints
---@return integer[]
local function parse_ids(flag, text)
  local ids = {}
  for _, word in ipairs(check.words_of(check.string)(text, flag)) do
    local id = word:find("^%d+$") and tonumber(word)
    if not id or id < 1 or id >= 2 ^ 31 then
      local remedy = ('give numbers, as in %s 1234 or %s "$(pgrep NAME)"'):format(flag, flag)
      errors.raise("usage", ('%s: "%s" is not a process or thread id'):format(flag, word), remedy)
    end
    table.insert(ids, id)
  end
  if #ids == 0 then
    errors.raise("usage", flag .. " was given no id", "if it came from pgrep or pidof, nothing matched")
  end
  return ids
end

---@param text string
---@return string[]
local function parse_cgroups(text)
  local names = {}
  for item in text:gmatch("[^,\n]+") do
    local name = check.trimmed(item)
    names[#names + 1] = name ~= "" and name or nil
  end
  if #names == 0 then
    errors.raise("usage", "-G was given no cgroup", "name one, as in -G system.slice/redis.service")
  end
  return names
end

--- Turns the values of the host's options into fields of `line`.
---@param line kperf.CommandLine
---@param given table<string, string[]> by option
local function interpret(line, given)
  local chosen = {}
  for _, flag in ipairs({ "-p", "-t", "-a", "-G", "-i" }) do
    chosen[#chosen + 1] = given[flag] and flag
  end
  if given["-i"] then
    chosen[#chosen + 1] = given["-C"] and "-C" or line.command and "a command"
  end
  if #chosen > 1 then
    local cause = ("%s and %s cannot be combined"):format(chosen[1], chosen[2])
    errors.raise("usage", cause, "choose one target; a script can make more with kperf.target")
  end

  local function joined(flag)
    return given[flag] and table.concat(given[flag], ",")
  end
  local function last(flag)
    return given[flag] and given[flag][#given[flag]]
  end
  local target = {
    pid = given["-p"] and parse_ids("-p", (joined("-p"):gsub("(%d)%+", "%1"))),
    descendants = given["-p"] and joined("-p"):find("%d%+") and true,
    tid = given["-t"] and parse_ids("-t", joined("-t")),
    cgroup = given["-G"] and parse_cgroups(joined("-G")),
    all = given["-a"] and true,
    cpus = given["-C"] and check.trimmed(joined("-C")),
  }
  line.target = next(target) and target
  line.recording = last("-i")
  line.duration = given["-d"] and units.duration(last("-d"), "the value of -d")
end

--- Whether `word` is more of a list that the shell has split, as in `-p 12, 13`.
---@param list string
---@param word? string
---@return boolean
function M.continues(list, word)
  return word ~= nil and not word:find("^%-") and (list:find(",$") or word:find("^,")) ~= nil
end

--- `-p $(pidof NAME)` would silently watch only the first of several.
---@param flag string
---@param word? string what follows its value
local function warn_of_stray_id(flag, word)
  if word and word:find("^%d+$") and uv.fs_stat("/proc/" .. word) then
    host.warn(
      ('%s goes to the script, and not to %s\n  put a list of ids in quotes, as in %s "$(pidof NAME)"'):format(
        word,
        flag,
        flag
      )
    )
  end
end

--- Raises a `usage` error for a command line that cannot be understood.
---@param words string[] without the program's name
---@return kperf.CommandLine
function M.parse(words)
  ---@type kperf.CommandLine
  local line = { arguments = {}, libraries = {} }
  local given = {}
  local index = 0
  local function take_value(flag, placeholder)
    index = index + 1
    if not words[index] or words[index] == "--" then
      errors.raise("usage", flag .. " needs a value", ("write %s %s"):format(flag, placeholder))
    end
    return words[index]
  end

  while index < #words do
    index = index + 1
    local word = words[index]
    local flag, attached = word:match("^(%-[ptCd])=?(%d.*)$")
    flag = flag or word
    if word == "--" then
      line.command = { unpack(words, index + 1) }
      if #line.command == 0 then
        errors.raise("usage", "no command follows --", "name the program to run, as in -- ./server")
      end
      break
    elseif M.HOST_OPTIONS[flag] ~= nil then
      local placeholder = M.HOST_OPTIONS[flag]
      given[flag] = given[flag] or {}
      local value = attached or placeholder and take_value(flag, placeholder) or ""
      while TAKES_LIST[flag] and M.continues(value, words[index + 1]) do
        value = value .. take_value(flag, placeholder)
      end
      if flag == "-p" or flag == "-t" then
        warn_of_stray_id(flag, words[index + 1])
      end
      table.insert(given[flag], value)
    elseif line.script or line.code then
      table.insert(line.arguments, word)
    elseif word == "-e" then
      line.code = take_value(word, "CODE")
    elseif word:find("^%-l") then
      table.insert(line.libraries, word:match("^%-l(.+)") or take_value(word, "MODULE"))
    elseif REQUESTS[word] then
      line.request = REQUESTS[word]
    elseif word:find("^%-") then
      local remedy =
        errors.suggest(word, { "--help", "--version" }, "a script's own options go after its name")
      errors.raise("usage", ('unknown option "%s"'):format(word), remedy)
    else
      line.script = word
    end
  end
  interpret(line, given)
  return line
end

return M
