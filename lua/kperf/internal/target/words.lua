--- Turns a command that was given as one string into what `kperf.launch` takes, without a shell.
local errors = require("kperf.errors")

---@param text string
---@param what string
local function refuse(text, what)
  errors.raise(
    "usage",
    ('cannot run "%s": %s'):format(text, what),
    "no shell is run; for one, write \"sh -c '...'\""
  )
end

--- The part of a word that starts at `at`, without its quotes, and where the next starts.
---@param text string
---@param at integer
---@return string, integer
local function part_at(text, at)
  local part, after = text:match("^'([^']*)'()", at)
  if not part then
    part, after = text:match("^\\(.)()", at)
  end
  if not part then
    part, after = text:match("^([^%s'\"\\|&;<>()$`*?]+)()", at)
  end
  if part then
    return part, after
  end
  local first = text:sub(at, at)
  if first ~= '"' then
    refuse(text, first == "'" and "a quote is not closed" or first .. " needs a shell, or quotes")
  end
  local quoted = {}
  at = at + 1
  while text:sub(at, at) ~= '"' do
    local escaped = text:match('^\\(["\\$`])', at)
    local byte = escaped or text:sub(at, at)
    if byte == "" or not escaped and byte:find("[$`]") then
      refuse(text, byte == "" and "a quote is not closed" or byte .. " needs a shell, or single quotes")
    end
    quoted[#quoted + 1], at = byte, at + (escaped and 2 or 1)
  end
  return table.concat(quoted), at + 1
end

--- Quotes, backslashes and leading NAME=VALUE words mean what they do to a shell. What only a shell
--- could do is refused.
---@param text string
---@return table command
return function(text)
  local command, at = { env = {} }, text:find("%S")
  while at do
    local name, word = not command[1] and text:match("^([%a_][%w_]*)=", at), ""
    if text:find("^~", at) then
      refuse(text, "~ needs a shell")
    end
    while text:find("^%S", at) do
      local part
      part, at = part_at(text, at)
      word = word .. part
    end
    if name then
      command.env[name] = word:sub(#name + 2)
    else
      table.insert(command, word)
    end
    at = text:find("%S", at)
  end
  if not command[1] then
    errors.raise(
      "usage",
      ('"%s" names no program'):format(text),
      "give a command, or the path of a recording"
    )
  end
  return command
end
