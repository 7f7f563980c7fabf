--- Looks after the sources that are running: feeds them, and shows progress on a terminal.
local clock = require("kperf.internal.run.clock")
local host = require("kperf.native.host")
local hotplug = require("kperf.internal.source.hotplug")
local native = require("kperf.native.source")
local uv = require("luv")

local M = {}

local PROGRESS_NS = 250e6
local HOTPLUG_NS = 10e9

--- In the order that they were opened.
---@type kperf.Source[]
local sources = {}
local poll
---@type fun()?
local stop_progress
local progress_hidden = false

--- The CPUs as they were at the last look, and when that was.
local cpu_marks, looked = {}, 0

local function look_at_cpus()
  local marks = hotplug.marks()
  local arrivals = sources[1] and hotplug.arrivals(cpu_marks, marks) or {}
  if arrivals[1] then
    host.warn(
      ("CPU %s came online meanwhile: samples, counts and names from there may be missing\n  %s"):format(
        table.concat(arrivals, ", "),
        "sources that are opened from now on follow it"
      )
    )
  end
  cpu_marks, looked = marks, clock.now()
end

local function pump()
  native.acknowledge()
  if clock.now() > looked + HOTPLUG_NS then
    look_at_cpus()
  end
  for _, source in ipairs({ unpack(sources) }) do
    source:pump()
  end
end

---@param since number
local function show_progress(since)
  local parts = { ("%.1f s"):format((clock.now() - since) / 1e9) }
  for _, source in ipairs(sources) do
    parts[#parts + 1] = source:progress()
  end
  if #parts > 1 and not progress_hidden then
    host.status(table.concat(parts, "   ") .. "   (Ctrl-C ends the run)")
  end
end

--- While a line is being typed, progress would be in its way.
---@param hidden boolean
function M.hide_progress(hidden)
  progress_hidden = hidden
end

--- Has the collector wake the loop, once it runs.
function M.listen()
  local fd = native.collector_fd()
  if fd and not poll then
    poll = assert(uv.new_poll(fd))
    poll:start("r", pump)
    poll:unref()
  end
end

---@param source kperf.Source
function M.add(source)
  if not sources[1] then
    look_at_cpus()
  end
  table.insert(sources, source)
  M.listen()
  if #sources == 1 and uv.guess_handle(2) == "tty" then
    local since = clock.now()
    stop_progress = clock.repeating(PROGRESS_NS, function()
      show_progress(since)
    end)
  end
end

---@param source kperf.Source
function M.remove(source)
  look_at_cpus()
  for i = #sources, 1, -1 do
    if sources[i] == source then
      table.remove(sources, i)
    end
  end
  if #sources == 0 and stop_progress then
    stop_progress()
    stop_progress = nil
    host.status(nil)
  end
end

return M
