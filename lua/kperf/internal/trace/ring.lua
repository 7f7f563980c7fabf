--- Sources whose rows come through a BPF ring buffer: the tracers, and the streams of probes.
local Account = require("kperf.internal.source.account")
local native = require("kperf.native.ring")
local truncation = require("kperf.internal.source.truncation")

local M = {}

---@type table<string, table>
local HEAD = {
  time = { type = "signed", size = 8, unit = "ns" },
  dur = { type = "signed", size = 8, unit = "ns" },
  cpu = { type = "unsigned", size = 2 },
  pid = { type = "task", size = 4 },
  tid = { type = "task", size = 4 },
  goroutine = { type = "goroutine", size = 8 },
  comm = { type = "text", size = 16 },
  stack = { type = "stack", size = 8 },
  unfinished = { type = "bool", size = 1 },
  process_start = { type = "unsigned", size = 4, hidden = true },
  thread_start = { type = "unsigned", size = 4, hidden = true },
}

local OVERFLOWED = "the kernel's buffer overflowed: raise `ring`, or ask for fewer rows or no stacks"

---@param why_missed string?
---@return table<string, kperf.LossWarning>
function M.warnings(why_missed)
  return {
    lost = function(stats)
      local remedy = OVERFLOWED
      if stats.lost_to_memory > 0 then
        remedy = "the script fell behind: let it wait more often, or raise `memory`"
      elseif stats.missed == stats.lost then
        remedy = why_missed or "the kernel had no room to note their start"
      end
      return Account.describe_lost(stats, "rows") .. "\n  " .. remedy
    end,
    lost_stacks = function(stats)
      return ("%d of %d rows have lost their stacks\n  %s"):format(stats.lost_stacks, stats.rows, OVERFLOWED)
    end,
    lost_mappings = function(stats)
      return ("missed %d records of forks and mappings, so some addresses may be unnamed\n  %s"):format(
        stats.lost_mappings,
        "trace fewer processes"
      )
    end,
    truncated = function(stats)
      if Account.is_notable(stats.truncated, stats.rows) then
        local remedy = truncation.explain(stats, { walks = true })
        return ("%d of %d stacks end in [truncated]\n  %s"):format(stats.truncated, stats.rows, remedy)
      end
    end,
  }
end

--- What the native side is asked for.
---@param options table as internal/source/options.lua checked them; also `ring` and `symbols`
---@param columns (string|kperf.RingColumn)[] a string names one that every record has
---@return kperf.native.RingRequest
function M.request(options, columns)
  local request = { columns = {}, memory = options.memory, keep = options.keep }
  request.ring, request.symbols = options.ring, options.symbols
  for i, column in ipairs(columns) do
    local head = HEAD[column]
    request.columns[i] = head
        and {
          name = column,
          type = head.type,
          size = head.size,
          unit = head.unit,
          hidden = head.hidden,
          offset = native.HEAD[column],
        }
      or column
  end
  return request
end

return M
