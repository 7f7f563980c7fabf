--- Compiles users' Lua, as editors save it and as it is pasted.
local contents = require("kperf.internal.contents")
local errors = require("kperf.errors")

local M = {}

--- LuaJIT takes any byte above 127 for a letter, so these would silently become part of a name.
local LOOKALIKES = {
  { "\194\160", "a no-break space", "type a plain space there" },
  { "\226\128[\139-\141]", "a character of no width", "type that line again" },
  { "\239\187\191", "a byte-order mark", "type that line again" },
  { "\226\128[\152-\158]", "a typographic quote", "type \" or ' there" },
  { "\226\128[\144-\149]", "a typographic dash", "type - there" },
  { "\226\136\146", "a typographic minus", "type - there" },
}

--- Raises if `source` has one of those outside its strings and comments.
---@param source string
---@param chunk_name string
function M.check_characters(source, chunk_name)
  for _, lookalike in ipairs(source:find("[\128-\255]") and LOOKALIKES or {}) do
    -- Lua has no use for a backquote, so the parser finds the first one that is in code.
    local marked, count = source:gsub("^\239\187\191", ""):gsub(lookalike[1], "`")
    local problem = count > 0 and select(2, load(marked, chunk_name, "t"))
    if problem and problem:find("near '`'$") then
      errors.raise(
        "format",
        ("%s %s is in the code"):format(problem:match("^.-:%d+:"), lookalike[2]),
        lookalike[3]
      )
    end
  end
end

---@param source string
---@param chunk_name string
---@return function
function M.compile(source, chunk_name)
  M.check_characters(source, chunk_name)
  local chunk, problem = load(source, chunk_name, "t")
  if not chunk then
    local remedy = "fix the syntax there; scripts are Lua 5.1, as LuaJIT reads it"
    if source:find("%z") then
      problem = chunk_name:sub(2) .. " is not UTF-8 text"
      remedy = "save a script as UTF-8; to profile a program, put it after --: kperf-lua profile -- PROGRAM"
    end
    errors.raise("format", tostring(problem), remedy)
  end
  return chunk --[[@as function]]
end

---@param path string
---@return string? source
---@return string? problem
function M.read(path)
  local source, problem = contents(path)
  return source, problem and (problem:match("%s*([^:]*)$"):lower())
end

--- Goes before Lua's own entry in `package.loaders`, to which it leaves bytecode and missing modules.
---@param name string
---@return function?
function M.find_module(name)
  local path = package.searchpath(name, package.path)
  local source = path and M.read(path)
  return source and source:byte() ~= 27 and M.compile(source, "@" .. path) or nil
end

return M
