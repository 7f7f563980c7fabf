-- How long each look-up of a host's name takes, and whether it fails.
local kperf = require("kperf")
local bpf = kperf.bpf

local lookups = kperf.trace.spans({
  call = "libc:getaddrinfo",
  fields = function(e)
    return { host = e.arg1 ~= 0 and bpf.ustr(e.arg1) or "" }
  end,
  results = function(e)
    return { failure = bpf.cast("int", e.ret) }
  end,
})
lookups:collect():select("pid", "comm", "dur", "failure", "host"):print()
