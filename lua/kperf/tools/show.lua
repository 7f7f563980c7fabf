--- Prints a bundled tool's source, to copy and change.
local kperf = require("kperf")
local packages = require("kperf.internal.packages")

local options = kperf.options({
  "Prints the source of a bundled tool. It is a script like any other, and runs unchanged from a file.",
  [[
Examples:
   kperf-lua show profile > my-profile.lua
   kperf-lua my-profile.lua -- ./server]],
  tool = {
    position = 1,
    required = true,
    help = "One of: " .. table.concat(packages.list("tools"), ", ") .. ".",
  },
})

io.write((packages.tool_source(options.tool)))
