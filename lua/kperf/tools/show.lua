--- Prints a tool's source, to copy and change.
local kperf = require("kperf")

local names = table.concat(kperf.tool.names(), ", ")
local tool = kperf.tool.new({
  about = "Prints the source of a tool. It is a script like any other, and runs unchanged from a file.",
  examples = [[
   kperf-lua show profile > my-profile.lua
   kperf-lua my-profile.lua -- ./server]],
  target = false,
  options = { tool = { position = 1, required = true, help = "One of: " .. kperf.printable(names) .. "." } },
})

io.write(kperf.tool.text(tool.options.tool))
