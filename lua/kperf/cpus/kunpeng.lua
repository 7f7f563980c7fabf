--- HiSilicon's cores after the Kunpeng 920's: HIP09 to HIP12. Linux has none of their own events,
--- nor their widths, so these are the architecture's.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x48, part = { 0xd02, 0xd03, 0xd06, 0xd22, 0xd45 } },
  aliases = { "hip09", "hip10", "hip11", "hip12" },
  arm.common,
  arm.last_level,
  arm.cycle_tree,
}
