--- What sources of SPE records, live or recorded, say of their losses.

---@type table<string, kperf.LossWarning>
return {
  truncations = function(stats)
    return ("a buffer was full %d times, and SPE stopped until it was emptied\n  %s"):format(
      stats.truncations,
      "give a longer `period`, filter more, or raise `ring`"
    )
  end,
  lost_earlier = function(stats)
    return ("at least %d records were lost while it was recorded"):format(stats.lost_earlier)
  end,
  lost_to_memory = function(stats)
    return ("lost about %d records\n  %s"):format(
      stats.lost_to_memory,
      "the script fell behind: let it wait more often, or raise `memory`"
    )
  end,
  collisions = function(stats)
    return ("samples collided in %d stretches, so what follows slow operations is under-counted\n  %s"):format(
      stats.collisions,
      "give a longer `period`"
    )
  end,
  damaged = function(stats)
    return ("%d records are damaged, with %d bytes that are no packet\n  %s"):format(
      stats.damaged,
      stats.bad_bytes,
      "their rows hold what could be read; a newer CPU may have packets that are not known here"
    )
  end,
  unfinished = function(stats)
    if stats.unfinished > stats.truncations then
      return ("%d records were cut short, and have no row"):format(stats.unfinished)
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
