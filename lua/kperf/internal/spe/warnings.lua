--- What sources of SPE records, live or recorded, say of their losses.

---@param count number
---@param noun string
---@return string
local function counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@type table<string, kperf.LossWarning>
return {
  truncations = function(stats)
    return ("a buffer was full %s, and SPE stopped until it was emptied\n  %s"):format(
      counted(stats.truncations, "time"),
      "give a longer `period`, filter more, or raise `ring`"
    )
  end,
  lost_earlier = function(stats)
    return ("it lost at least %s while it was recorded"):format(counted(stats.lost_earlier, "record"))
  end,
  lost_to_memory = function(stats)
    return ("lost about %d records\n  %s"):format(
      stats.lost_to_memory,
      "the script fell behind: let it wait more often, or raise `memory`"
    )
  end,
  collisions = function(stats)
    return ("samples collided in %s, so what follows slow operations is under-counted\n  %s"):format(
      counted(stats.collisions, "interval"),
      "give a longer `period`"
    )
  end,
  damaged = function(stats)
    return ("found damage in %s, and stepped over %s\n  %s"):format(
      counted(stats.damaged, "record"),
      counted(stats.bad_bytes, "byte"),
      "their rows hold what could be read; a newer CPU may have packets that are not known here"
    )
  end,
  unfinished = function(stats)
    if stats.unfinished > stats.truncations then
      return ("left out %s without an end"):format(counted(stats.unfinished, "record"))
    end
  end,
  lost_switches = function(stats)
    return ("missed %d of the kernel's records, so some rows may lack a thread or a name\n  %s"):format(
      stats.lost_switches,
      "the machine is too busy for the recorder: run as root, or watch fewer threads"
    )
  end,
  lost_mappings = function(stats)
    return ("missed %d records of forks and mappings, so some addresses may be unnamed"):format(
      stats.lost_mappings
    )
  end,
}
