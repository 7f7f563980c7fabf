-- Opens a kind of source with no descriptor to spare, then with one, and so on until that works.
-- Prints each error, and last the number of rows and of descriptors that were not given back.
local kinds = require("support.kinds")
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local kind = kinds.named(arg[1])

local function attempt(target, spare)
  local hoard = {}
  repeat
    local fd = uv.fs_open("/dev/null", "r", 0)
    table.insert(hoard, fd)
  until not fd
  for _ = 1, spare do
    uv.fs_close((assert(table.remove(hoard), "it never worked")))
  end
  local ok, result = pcall(kind.open, target)
  local rows = ok and result:collect()
  for _, fd in ipairs(hoard) do
    uv.fs_close(fd)
  end
  return rows, result
end

local function open_descriptors()
  collectgarbage()
  collectgarbage()
  return #support.list("/proc/self/fd")
end

local function sweep()
  local target, spare = kperf.launch({ kinds.WORKLOAD }), 0
  while true do
    local rows, err = attempt(target, spare)
    if rows then
      target:close()
      return #rows
    end
    print(("%s: %s"):format(err.code, tostring(err):gsub("\n", " ")))
    spare = spare + 1 + math.floor(spare / 16)
  end
end

-- The first sweep also starts what lasts, such as the collector; the second must keep nothing.
local rows = sweep()
local before = open_descriptors()
rows = math.min(rows, sweep())
print(("%d rows, %d leaked"):format(rows, open_descriptors() - before))
