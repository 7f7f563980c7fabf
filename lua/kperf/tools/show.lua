--- Prints a bundled tool's source, to copy and change.
local kperf = require("kperf")
local tools = require("kperf.internal.run.tools")

local options = kperf.options({
  "Prints the source of a bundled tool. It is a script like any other, and runs unchanged from a file.",
  [[
Examples:
   kperf-lua show profile > my-profile.lua
   kperf-lua my-profile.lua -- ./server]],
  tool = { position = 1, required = true, help = "One of: " .. table.concat(tools.names(), ", ") .. "." },
})

io.write(tools.source(options.tool))
