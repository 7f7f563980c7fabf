--- The second AmpereOne core, which counts stalls on the TLB with the architecture's events.
local ampereone = require("kperf.cpus.ampereone")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0xc0, part = 0xac4 },
  ampereone,
  events = { stall_frontend_tlb = 0x815c, stall_backend_tlb = 0x8167 },
}
