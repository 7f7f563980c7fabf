-- Branch records of a real program, made by single-stepping it.
local perfdata = require("support.perfdata")
local support = require("support")

local u32, u64 = perfdata.u32, perfdata.u64

local M = {}

M.ANY, M.ANY_CALL = 8, 16

local RECORDS, MISPREDICTED, PREDICTED = 32, 1, 2

local function mmap2(start, size, offset, path)
  local name = path .. ("\0"):rep(8 - #path % 8)
  local body = u32(7, 7) .. u64(start, size, offset) .. u32(0, 0) .. u64(0, 0) .. u32(5, 2) .. name
  return perfdata.raw(10, perfdata.USER, body .. u32(7, 7) .. u64(2))
end

-- Gives the `mappings` of code, and the taken `branches`. Every fifth is said to be mispredicted.
function M.step(program)
  local run = { name = program:match("[^/]*$"), mappings = {}, branches = {} }
  for line in support.output({ support.workload("branch_stepper"), program }):gmatch("[^\n]+") do
    local from, to = line:match("^(%x+) (%x+)$")
    local start, stop, offset, path = line:match("^(%x+)%-(%x+) r%-xp (%x+) %S+ %d+ +(/.*)")
    if from then
      local flags = #run.branches % 5 == 0 and MISPREDICTED or PREDICTED
      table.insert(run.branches, { tonumber(from, 16), tonumber(to, 16), flags })
    elseif start then
      start = tonumber(start, 16)
      table.insert(run.mappings, { start, tonumber(stop, 16) - start, tonumber(offset, 16), path })
    end
  end
  return run
end

-- The path of a perf.data with those branches, 32 to a sample. With `overlap`, each sample begins with
-- the last branch of the one before, so that no instruction falls between two samples.
function M.recording(run, options)
  options = options or {}
  local records = { perfdata.comm(1, run.name) }
  for _, mapping in ipairs(run.mappings) do
    table.insert(records, mmap2(unpack(mapping)))
  end
  for first = 1, #run.branches, options.overlap and RECORDS - 1 or RECORDS do
    local last, entries = math.min(first + RECORDS - 1, #run.branches), {}
    for i = last, first, -1 do
      table.insert(entries, u64(unpack(run.branches[i])))
    end
    local stack = u64(#entries) .. table.concat(entries)
    table.insert(records, perfdata.sample(10 + first, run.branches[last][2], stack))
  end
  local event = { fields = "ip tid time branches", branch_type = options.filter or M.ANY }
  return perfdata.saved(perfdata.file({ event }, records))
end

return M
