--- AMD Zen 3. It cannot count dispatch slots, so AMD publishes no top-down tree for it.
local amd = require("kperf.cpus.shared.amd")
local linux = require("kperf.cpus.shared.linux")

---@type kperf.CpuFacts
return {
  matches = {
    { vendor = "AuthenticAMD", family = 25, model = { max = 0x0f } },
    { vendor = "AuthenticAMD", family = 25, model = { min = 0x20, max = 0x2f } },
    { vendor = "AuthenticAMD", family = 25, model = { min = 0x40, max = 0x5f } },
  },
  aliases = { "milan" },
  linux.rates,
  linux.cycle_tree,
  amd.common,
}
