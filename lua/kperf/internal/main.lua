--- Where the host enters Lua: reads the command line and starts the script.
local arguments = require("kperf.internal.run.arguments")
local chunks = require("kperf.internal.run.chunks")
local default_target = require("kperf.internal.target.default")
local host = require("kperf.native.host")
local packages = require("kperf.internal.packages")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local uv = require("luv")

local M = {}

local USAGE = [[
Usage: kperf-lua SCRIPT.lua [ARG...] [TARGET] [-d DURATION] [-- COMMAND ARG...]
       kperf-lua TOOL       ...
       kperf-lua -e CODE    ...
       kperf-lua            ...    a prompt

Before any of these:
   -l MODULE             Require a module, or run a file, first; may be repeated.

Tools (each has --help):
%s

%s
Examples:
  kperf-lua profile -o cpu.svg -- ./server
  kperf-lua profile -p 1234 -d 10s
  kperf-lua -e 'kperf.sample():collect():top("func"):print()' -- ls -R /usr
]]

--- The first line of a tool's opening comment.
---@param name string
---@return string
local function summary_of(name)
  local readable, source = pcall(packages.tool_source, name)
  local text = readable and source:gsub("^\239\187\191", ""):gsub("^#![^\n]*\n", "") or ""
  return text:match("^%-%-+ ([^\r\n]*)") or ""
end

---@return string
local function usage()
  local lines = {}
  for i, name in ipairs(packages.list("tools")) do
    lines[i] = host.printable(("  %-10s %s"):format(name, summary_of(name)))
  end
  return USAGE:format(table.concat(lines, "\n"), require("kperf.internal.options").TARGET_HELP)
end

--- Gives the results of `fn`, for which a `usage` error is a mistake on the command line.
---@param fn function
---@param ... any
---@return any, any
local function on_command_line(fn, ...)
  local ok, first, second = pcall(fn, ...)
  if not ok then
    run.usage_status = 2
    error(first, 0)
  end
  return first, second
end

---@param word? string
---@return boolean
local function is_file(word)
  return word ~= nil and (word:find("/", 1, true) or word:lower():find("%.lua$")) ~= nil
end

---@param path string
---@return function
local function load_script(path)
  local source, problem = chunks.read(path)
  if not source then
    run.refuse_command_line(
      ("cannot read the script %s: %s"):format(path, problem),
      "check the path; `kperf-lua --help` lists the bundled tools"
    )
  end
  return chunks.compile(source --[[@as string]], "@" .. path)
end

---@param line kperf.CommandLine
---@return function
local function load_program(line)
  if is_file(line.script) then
    return load_script(line.script)
  elseif line.script then
    local tool = chunks.compile(on_command_line(packages.tool_source, line.script))
    run.tool_file = debug.getinfo(tool, "S").short_src
    return tool
  end
  rawset(_G, "kperf", require("kperf"))
  return line.code and chunks.compile(line.code, "=-e") or require("kperf.internal.prompt").run
end

--- Runs the plugins, and then what -l names.
---@param libraries string[]
local function preload(libraries)
  for _, name in ipairs(packages.list("plugins")) do
    packages.load("plugins", name)
  end
  for _, name in ipairs(libraries) do
    if is_file(name) then
      packages.run_file(name, "library")
    else
      local ok, module = pcall(require, name)
      if not ok and tostring(module):find(("module '%s' not found"):format(name), 1, true) then
        local remedy = "put its directory on KPERF_PATH; a file's name has a / or ends in .lua"
        run.refuse_command_line(('-l: there is no module "%s"'):format(name), remedy)
      elseif not ok then
        error(module, 0)
      end
      rawset(_G, name, module)
    end
  end
end

---@param status? integer|boolean
local function exit(status)
  if type(status) ~= "number" then
    status = (status == nil or status == true) and 0 or tonumber(status) or 1
  end
  run.exit(status)
end

---@param argv string[] with the program's name at 0
function M.start(argv)
  ---@type kperf.CommandLine
  local line = on_command_line(arguments.parse, argv)
  local path = is_file(line.script) and (uv.fs_realpath(line.script) or line.script)
  packages.set_search_path(path and path:find("^/") and path:match("^(.*)/") or nil)
  if line.request then
    io.write(line.request == "help" and usage() or "kperf-lua " .. host.version .. "\n")
    run.exit(0)
  end

  rawset(os, "exit", exit)
  rawset(_G, "arg", { [-1] = argv[0], [0] = line.script or "-e", unpack(line.arguments) })
  default_target.configure(line, line.recording and function()
    return require("kperf.internal.recording").open_for_run(line.recording, line.duration)
  end)
  local program = load_program(line)
  local fiber = scheduler.new(function()
    preload(line.libraries)
    default_target.open_recording()
    -- What a tool passes on wrongly was typed on its command line.
    run.usage_status = line.script and not path and 2 or 1
    program(unpack(line.arguments))
    default_target.see_command_through()
  end)
  run.begin(not line.recording and line.duration or nil, default_target.check)
  default_target.open(fiber)
  scheduler.start(fiber)
  io.stdout:flush()
end

return M
