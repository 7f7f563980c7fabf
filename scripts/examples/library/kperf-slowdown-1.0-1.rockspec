-- From this directory: luarocks --lua-version 5.1 make
rockspec_format = "3.0"
package = "kperf-slowdown"
version = "1.0-1"
source = { url = "." }
description = { summary = "An example of a package for kperf-lua: a tool, a metric, a source and a library" }
build = {
  type = "builtin",
  modules = {
    ["kperf.plugins.slowdown"] = "kperf/plugins/slowdown.lua",
    ["kperf.tools.runnable"] = "kperf/tools/runnable.lua",
    runnable = "runnable.lua",
    slowdown = "slowdown.lua",
  },
}
test = { type = "command", command = "kperf-lua test spec" }
