--- The public values that the probe compiler knows by their identity. Their modules enter them here,
--- since the compiler lies below those.
---@type { now?: function, ns?: function, bpf?: table, simulation?: table<string, function> }
return {}
