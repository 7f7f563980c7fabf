--- The prompt: reads Lua, runs it as a task that may wait, and prints what it gives.
local Latch = require("kperf.internal.run.latch")
local chunks = require("kperf.internal.run.chunks")
local clock = require("kperf.internal.run.clock")
local complete = require("kperf.internal.prompt.complete")
local host = require("kperf.native.host")
local live = require("kperf.internal.source.live")
local prompt_editor = require("kperf.internal.prompt.editor")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local schema = require("kperf.internal.table.schema")
local uv = require("luv")

local M = {}

local GREETING = "kperf-lua %s. `kperf` is loaded; Tab completes, Ctrl-C ends a wait, and Ctrl-D leaves.\n"
local MOST_FIELDS = 50

--- An expression is run for its value. A `local` would not outlast its line, so it is left out.
---@param text string
---@return function? chunk
---@return string? problem
local function compile(text)
  text = text:gsub("^\239\187\191", "")
  for _, form in ipairs({ text, "return " .. text }) do
    local is_plain, err = pcall(chunks.check_characters, form, "=prompt")
    if not is_plain then
      return nil, tostring(err)
    end
  end
  -- As a tail call, it would be missing from the position of an error.
  local chunk = load("return " .. text, "=prompt", "t")
    and load("return select(2, nil, " .. text .. "\n)", "=prompt", "t")
  if chunk then
    return chunk
  end
  local global = text:match("^%s*local%s+(function%s.*)") or text:match("^%s*local%s+([%w_,%s]+=.*)")
  return load(global or text, "=prompt", "t")
end

---@param value any
---@return string
local function describe(value)
  if type(value) ~= "table" or getmetatable(value) then
    local is_whole = type(value) == "number" and value % 1 == 0 and math.abs(value) < 2 ^ 63
    return is_whole and ("%.0f"):format(value) or host.printable(tostring(value))
  end
  local fields = {}
  for key, field in pairs(value) do
    local shown = type(field) == "table" and not getmetatable(field) and "{...}" or describe(field)
    table.insert(fields, ("  %s = %s\n"):format(describe(key), schema.is_table(field) and "a Table" or shown))
  end
  table.sort(fields)
  local rest = #fields > MOST_FIELDS and ("  and %d more\n"):format(#fields - MOST_FIELDS) or ""
  return "{\n" .. table.concat(fields, "", 1, math.min(#fields, MOST_FIELDS)) .. rest .. "}"
end

---@param ... any
local function show(...)
  local texts = {}
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    if schema.is_table(value) then
      value:print()
    else
      table.insert(texts, describe(value))
    end
  end
  if texts[1] then
    print(table.concat(texts, "\t"))
  end
end

--- Reads lines until they make a whole statement, and runs it.
---@param read fun(prompt: string): string|false|nil
---@return boolean? succeeded nil at the end of the input
local function read_and_run(read)
  local text, chunk, problem
  repeat
    local line = read(text and ">> " or "> ")
    if not line then
      return line == false or nil
    end
    text = text and text .. "\n" .. line or line
    chunk, problem = compile(text)
  until not (problem and problem:find("'<eof>'$"))
  local ok, err = chunk ~= nil, problem
  if chunk then
    ok, err = pcall(function()
      show(chunk())
    end)
  end
  if not ok then
    host.say(tostring(err))
  end
  return ok
end

local function converse()
  local home = os.getenv("HOME")
  local editor = prompt_editor.open(home and home .. "/.kperf_lua_history", complete)
  run.own(editor)
  function scheduler.on_error(err)
    host.say(tostring(err))
  end
  io.write(GREETING:format(host.version))

  local function read(prompt)
    -- After Ctrl-C or kperf.stop, the next line gets a run of its own. SIGTERM ends the host.
    if not run.renew() then
      return nil
    end
    local signalled = Latch.new()
    local stop_checking = clock.repeating(100e6, function()
      if host.interrupted() then
        signalled:set()
      end
    end)
    live.hide_progress(true)
    io.stdout:flush()
    local line = editor:read(prompt, signalled)
    live.hide_progress(false)
    stop_checking()
    return line
  end
  repeat
  until read_and_run(read) == nil
end

--- Lines from a file or a pipe are run in the same way, but the first error ends the host.
local function obey()
  local succeeded
  repeat
    succeeded = read_and_run(function()
      return io.stdin:read("*l")
    end)
  until not succeeded
  if succeeded == false then
    run.exit(1)
  end
end

function M.run()
  if uv.guess_handle(0) == "tty" then
    converse()
    run.finish()
  else
    obey()
  end
end

return M
