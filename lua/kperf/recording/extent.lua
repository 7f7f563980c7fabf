--- When a recording starts and ends. It asks the sources that are reading it anyway, and reads
--- for itself only what they do not.
local time = require("kperf.table.time")

---@class kperf.RecordedExtent: kperf.Extent
---@field follow fun(self: kperf.RecordedExtent, name: string, replay: kperf.Replay)

local M = {}

local SCAN_ROWS = 65536

---@param recording kperf.Recording
---@param name string
---@param whole boolean else only its first rows are read
---@return number? first
---@return number? last
local function scan(recording, name, whole)
  local cursor, first, last = recording:cursor(name, {}), nil, nil
  repeat
    local rows = cursor:next(whole and SCAN_ROWS or 1024)
    if rows and #rows > 0 and rows:has("time") then
      first = first or rows:group({}, { first = "min(time)" })[1].first
      last = math.max(last or -math.huge, time.ends(time.by_end(rows))[#rows])
    end
  until not rows or first and not whole
  cursor:close()
  return first, last
end

---@param recording kperf.Recording
---@return kperf.RecordedExtent
function M.new(recording)
  local readers, first, last = {}, nil, nil
  local extent = {}

  function extent.follow(_, name, replay)
    readers[name] = replay
  end

  function extent.first()
    for _, name in ipairs(not first and recording:names() or {}) do
      local replay, start = readers[name], nil
      if replay and not replay.skimmed and replay:reaches(-math.huge) then
        start = replay.first_time
      elseif not recording.is_stream then
        start = scan(recording, name, false)
      end
      first = math.min(first or math.huge, start or math.huge)
    end
    return first and first < math.huge and first or 0
  end

  function extent.last()
    for _, name in ipairs(not last and recording:names() or {}) do
      local replay = readers[name]
      local finish = replay and replay.last_time
      if not (replay and replay.exhausted and not replay.skimmed or recording.is_stream) then
        finish = select(2, scan(recording, name, true))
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
    return extent.last() >= moment
  end

  return extent
end

return M
