--- What live sources of perf's samples say of their losses.
local Account = require("kperf.internal.source.account")
local truncation = require("kperf.internal.source.truncation")

-- In nanoseconds or cycles. Every run leaves some parts of periods over.
local LEAST_UNSAMPLED = 50e6

local FELL_BEHIND = "the script fell behind: let it wait more often, or raise `memory`"

---@type table<string, kperf.LossWarning>
return {
  lost = function(stats)
    local remedy = stats.lost_to_memory > 0 and FELL_BEHIND
      or "the kernel's buffers overflowed: sample less often, or raise `ring`"
    return Account.describe_lost(stats, "samples") .. "\n  " .. remedy
  end,
  lost_stacks = function(stats)
    return ("%d of %d samples have lost their user stacks\n  %s"):format(
      stats.lost_stacks,
      stats.rows,
      stats.lost_to_memory > 0 and FELL_BEHIND
        or "the kernel's buffers overflowed: raise `ring`, or give a `period`"
    )
  end,
  lost_mappings = function(stats)
    return ("missed %d records of forks and mappings, so some code may be unnamed\n  %s"):format(
      stats.lost_mappings,
      "the machine is too busy for the collector: run as root, or watch fewer processes"
    )
  end,
  discarded = function(stats)
    -- A flight recorder does not know of how many.
    if not stats.is_flight_recorder and Account.is_notable(stats.discarded, stats.rows) then
      return ("the kernel withheld %d of %d samples, with room to spare\n  %s"):format(
        stats.discarded,
        stats.rows + stats.discarded,
        stats.event:find("^%a+%-clock")
            and "a sample outlasted its period, and the next one stands for the skipped ticks: sample less often"
          or "some kernels and PMUs leave out certain samples in kernel mode: allow for that, or add :u to the event"
      )
    end
  end,
  throttled = function(stats)
    return ("the kernel held sampling back %d times, so busy moments are under-counted\n  %s"):format(
      stats.throttled,
      "sample less often, or raise kernel.perf_event_max_sample_rate"
    )
  end,
  unsampled = function(stats)
    if stats.unsampled < math.max(stats.counted / 20, LEAST_UNSAMPLED) then
      return nil
    end
    local share = ("%.0f%% of the CPU time went unsampled"):format(100 * stats.unsampled / stats.counted)
    local cause = "each thread starts with a whole period, so brief ones are missed"
    return stats.mode == "user"
        and ("%s, for want of privilege\n  %s, as is the kernel: run as root"):format(share, cause)
      or ("%s\n  %s: sample on whole CPUs, with BPF and without `read`"):format(share, cause)
  end,
  truncated = function(stats)
    -- Lost stacks have a warning of their own.
    stats = setmetatable({ truncated = stats.truncated - (stats.lost_stacks or 0) }, { __index = stats })
    if not Account.is_notable(stats.truncated, stats.rows) then
      return nil
    end
    local remedy = stats.stack == "fp"
        and "frame pointers are missing, or the stacks are very deep: use stack = true"
      or truncation.explain(stats)
    return ("%d of %d stacks end in [truncated]\n  %s"):format(stats.truncated, stats.rows, remedy)
  end,
}
