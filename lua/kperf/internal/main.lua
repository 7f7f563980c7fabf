--- Where the host enters Lua: reads the command line and starts the script.
local arguments = require("kperf.internal.run.arguments")
local chunks = require("kperf.internal.run.chunks")
local default_target = require("kperf.internal.target.default")
local host = require("kperf.native.host")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local tools = require("kperf.internal.run.tools")
local uv = require("luv")

local M = {}

local USAGE = [[
Usage: kperf-lua SCRIPT.lua [ARG...] [TARGET] [-d DURATION] [-- COMMAND ARG...]
       kperf-lua TOOL       ...
       kperf-lua -e CODE    ...
       kperf-lua            ...    a prompt

Tools (each has --help):
%s

%s
Examples:
  kperf-lua profile -o cpu.svg -- ./server
  kperf-lua profile -p 1234 -d 10s
  kperf-lua -e 'kperf.sample():collect():top("func"):print()' -- ls -R /usr
]]

---@return string
local function usage()
  local lines = {}
  for i, name in ipairs(tools.names()) do
    lines[i] = ("  %-10s %s"):format(name, tools.source(name):match("^%-%-+ ([^\n]*)") or "")
  end
  return USAGE:format(table.concat(lines, "\n"), require("kperf.internal.options").TARGET_HELP)
end

--- Lets `require` search these folders, then Lua's usual ones, and never the working directory.
---@param script_folder? string
local function set_search_path(script_folder)
  local folders = { script_folder }
  for folder in (os.getenv("KPERF_PATH") or ""):gmatch("[^:;]+") do
    table.insert(folders, folder)
  end
  local function absolute_entries(path)
    local entries = {}
    for entry in (";" .. path):gmatch(";(/[^;]*)") do
      table.insert(entries, entry)
    end
    return table.concat(entries, ";")
  end

  local path = ""
  for _, folder in ipairs(folders) do
    path = path
      .. (folder:find("?", 1, true) and folder .. ";" or ("%s/?.lua;%s/?/init.lua;"):format(folder, folder))
  end
  package.path = path .. absolute_entries(package.path)
  package.cpath = absolute_entries(package.cpath)
  -- After those for preloaded and embedded modules.
  table.insert(package.loaders, 3, chunks.find_module)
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
  local script = line.script
  if not script then
    set_search_path()
    rawset(_G, "kperf", require("kperf"))
    return line.code and chunks.compile(line.code, "=-e") or require("kperf.internal.prompt").run
  elseif script:find("/", 1, true) or script:lower():find("%.lua$") then
    set_search_path((uv.fs_realpath(script) or script):match("^(.*)/"))
    return load_script(script)
  end
  set_search_path()
  -- What a tool passes on wrongly was typed on its command line.
  run.usage_status = 2
  return chunks.compile(tools.source(script), ("@builtin/kperf/tools/%s.lua"):format(script))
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
  local ok, line = pcall(arguments.parse, argv)
  if not ok then
    local err = line --[[@as kperf.Error]]
    run.refuse_command_line(err.cause, err.remedy)
  elseif line.request then
    io.write(line.request == "help" and usage() or "kperf-lua " .. host.version .. "\n")
    run.exit(0)
  end

  rawset(os, "exit", exit)
  rawset(_G, "arg", { [-1] = argv[0], [0] = line.script or "-e", unpack(line.arguments) })
  default_target.configure(line)
  local program = load_program(line)
  local fiber = scheduler.new(function()
    program(unpack(line.arguments))
    default_target.see_command_through()
  end)
  run.begin(not line.recording and line.duration or nil, default_target.check)
  default_target.open(fiber)
  scheduler.start(fiber)
  io.stdout:flush()
end

return M
