--- When a recording starts and ends. It asks the sources that are reading it anyway, and reads
--- for itself only what they do not.
local time = require("kperf.internal.table.time")

---@class kperf.RecordedExtent: kperf.Extent
---@field follow fun(self: kperf.RecordedExtent, name: string, replay: kperf.Replay)

local M = {}

local FIRST_ROWS = 1024
local SCAN_ROWS = 65536

--- Reads the times of one stored source, only as far as it is asked to.
---@class kperf.Scan
---@field cursor? kperf.Cursor until its end
---@field first? number
---@field last number

--- Reads on until a row ends at `moment` or later.
---@param scan kperf.Scan
---@param moment number
---@return kperf.Scan
local function read_to(scan, moment)
  while scan.cursor and not (scan.first and scan.last >= moment) do
    local rows = scan.cursor:next(scan.first and SCAN_ROWS or FIRST_ROWS)
    if not rows then
      scan.cursor:close()
      scan.cursor = nil
    elseif time.is_timed(rows) then
      scan.first = scan.first or rows:group({}, { first = "min(time)" })[1].first
      scan.last = math.max(scan.last, time.ends(time.by_end(rows))[#rows])
    end
  end
  return scan
end

---@param recording kperf.Recording
---@return kperf.RecordedExtent
function M.new(recording)
  local readers, first, last = {}, nil, nil
  local extent, scans = {}, {}

  --- A pipe keeps only so much, so nothing runs ahead of its readers.
  ---@param name string
  ---@param moment number
  ---@return kperf.Scan
  local function scan(name, moment)
    if recording.is_stream and next(readers) then
      return scans[name] or { last = 0 }
    end
    scans[name] = scans[name] or { cursor = recording:cursor(name, { stack = false }), last = 0 }
    return read_to(scans[name], moment)
  end

  function extent.follow(_, name, replay)
    readers[name] = replay
  end

  function extent.first()
    for _, name in ipairs(not first and recording:names() or {}) do
      local replay = readers[name]
      local start
      if replay and not replay.skimmed and replay:reaches(-math.huge) then
        start = replay.first_time
      else
        start = scan(name, -math.huge).first
      end
      first = math.min(first or math.huge, start or math.huge)
    end
    return first and first < math.huge and first or 0
  end

  function extent.last()
    for _, name in ipairs(not last and recording:names() or {}) do
      local replay = readers[name]
      local finish = replay and replay.last_time
      if not (replay and replay.exhausted and not replay.skimmed) then
        finish = math.max(finish or 0, scan(name, math.huge).last)
      end
      last = math.max(last or 0, finish or 0)
    end
    return last or 0
  end

  function extent.reaches(moment)
    for _, replay in pairs(readers) do
      if not replay.closed and replay:reaches(moment) then
        return true
      end
    end
    for _, name in ipairs(moment < math.huge and not next(readers) and recording:names() or {}) do
      if scan(name, moment).last >= moment then
        return true
      end
    end
    return extent.last() >= moment
  end

  return extent
end

return M
