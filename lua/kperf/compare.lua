--- The samples of two recordings or two commands, ready for `kperf.diff`.
local check = require("kperf.check")
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local formats = require("kperf.internal.formats")
local handle = require("kperf.internal.handle")
local host = require("kperf.native.host")
local kperf = require("kperf")
local merged = require("kperf.internal.merged")
local tool = require("kperf.tool")
local units = require("kperf.internal.units")
local uv = require("luv")
local words = require("kperf.internal.target.words")

---@class kperf.CompareOptions
---@field runs? integer how often to run each command, in turns: once by default
---@field each? string how long a run may last; by default until the command exits
---@field sample? kperf.SampleOptions for `kperf.sample`, without `target`

--- What one side of a comparison is.
---@class kperf.Side
---@field word string as it was given
---@field is_recording boolean
---@field runs kperf.Table[]

local M = {}

---@param word any
---@return boolean
local function is_db(word)
  return formats.extension(tostring(word)) == ".db"
end

local OPTIONS = { runs = check.integer(1), each = units.duration_text, sample = check.table }

--- A word is a recording if it names a file that is no program, or is a lone name like a recording's.
---@param word string
---@return boolean
function M.is_recording(word)
  local stat = uv.fs_stat(word)
  -- perf renames the file that it replaces to perf.data.old.
  local format = formats.by_extension((word:gsub("%.old$", "")))
  if format and format.opener and (stat or not word:find("%s")) then
    return true
  end
  -- A directory called "make" or "test" must not hide the command.
  return stat ~= nil and stat.type == "file" and not uv.fs_access(word, "X")
end

---@param target any
---@param options kperf.CompareOptions
---@param is_recording? boolean
---@return kperf.Source
local function open(target, options, is_recording)
  local wanted = merged({ target = target }, options.sample)
  if is_recording then
    -- These are for the other side, if that is a command.
    wanted.hz, wanted.period, wanted.ring, wanted.runtimes = nil, nil, nil, nil
    wanted.symbols = nil -- the recording was opened with it
  end
  return kperf.sample(wanted)
end

--- A recording's samples, or the blocks of one that holds only a heap.
---@param recording kperf.Recording
---@param options kperf.CompareOptions
---@return kperf.Table
local function rows_of(recording, options)
  if table.concat(recording:names(), " ") == "heap" and not (options.sample or {}).event then
    return recording:table("heap")
  end
  return tool.of_one_event(open(recording, options, true):collect())
end

---@param command string
---@param options kperf.CompareOptions
---@return kperf.Table? samples nil if the end of the host's run cut it short
local function run_once(command, options)
  local wanted = words(command)
  wanted.stdin, wanted.stdout = false, false
  local process = kperf.launch(wanted)
  assert(handle.unwrap(process, "launched command")).daemon_remedy = default_target.FOREGROUND
  local began = kperf.now()
  local samples = open(process, options):collect(options.each)
  local timed_out = options.each and kperf.now() - began >= kperf.ns(options.each)
  local status = not timed_out and process:wait() or 0
  process:close()
  if not kperf.running() then
    return nil
  elseif status ~= 0 then
    host.warn(
      ('"%s" exited with status %d\n  its samples may not be of the work you meant'):format(command, status)
    )
  end
  return samples
end

---@param sides kperf.Side[]
---@param options kperf.CompareOptions
local function run_in_turns(sides, options)
  for _ = 1, options.runs or 1 do
    -- A round counts only whole, so that both sides have done the same work.
    local round = {}
    for i, side in ipairs(sides) do
      round[i] = not side.is_recording and run_once(side.word, options)
      if round[i] == nil then
        return
      end
    end
    for i, side in ipairs(sides) do
      side.runs[#side.runs + 1] = round[i] or nil
    end
  end
end

--- Gives the samples of both sides. Each is the path of a recording, or a command, which may have quotes
--- but is run without a shell, and whose output is discarded. Commands run in turns, so that a change in
--- the machine touches both alike.
---@param before string
---@param after string
---@param options? kperf.CompareOptions
---@return kperf.Table before
---@return kperf.Table after
function M.samples(before, after, options)
  options = check.options(options, OPTIONS, "compare.samples")
  ---@type kperf.Side[]
  local sides = {}
  for i = 1, 2 do
    local word = check.c_string((select(i, before, after)), "each side of compare.samples")
    sides[i] = { word = word, is_recording = M.is_recording(word), runs = {} }
    if sides[i].is_recording then
      -- A .db has its names, so `symbols` is for the other side, if that can use it.
      local is_for_other = is_db(word) and not is_db((select(3 - i, before, after)))
      local recording =
        kperf.open(word, { symbols = not is_for_other and (options.sample or {}).symbols or nil })
      sides[i].runs[1] = rows_of(recording, options)
      recording:close()
    end
  end
  run_in_turns(sides, options)

  local samples = {}
  for i, side in ipairs(sides) do
    if not side.runs[1] then
      local remedy = "let both finish; `each` (the tool's --each) bounds one run, where -d ends them all"
      errors.raise("usage", "the run ended before both commands had had their turn", remedy)
    end
    samples[i] = side.runs[2] and kperf.concat(side.runs) or side.runs[1]
    if #samples[i] == 0 then
      errors.raise(
        "not_found",
        ('"%s" gave no samples'):format(side.word),
        "run it longer, or sample more often"
      )
    end
  end
  if samples[1]:has("freed") ~= samples[2]:has("freed") then
    errors.raise("usage", "a heap can be compared only with another heap", "save both with `heap -o FILE.db`")
  end
  return samples[1], samples[2]
end

return M
