--- Runs your own busted specs, with all of kperf at hand.
local errors = require("kperf.errors")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = [[Runs the files named *_spec.lua in a directory and below it. They can require the modules that are
in that directory, in the one above it, or on KPERF_PATH.]],
  examples = [[
   kperf-lua test spec
   kperf-lua test spec/trigger_spec.lua --filter 'one hit']],
  options = {
    path = { position = 1, required = true, help = "A directory of specs, or one spec." },
    filter = { metavar = "PATTERN", help = "Run only the tests whose names match this Lua pattern." },
    format = { choices = { "plain", "tap", "junit", "json" }, default = "plain", help = "How to report." },
  },
})
local options = tool.options

local HANDLERS = { plain = "plainTerminal", tap = "TAP", junit = "junit", json = "json" }

local path, problem = kperf.uv.fs_realpath(options.path)
if not path then
  errors.raise(
    "not_found",
    "cannot find the specs: " .. problem,
    "name a directory with files named *_spec.lua"
  )
end
local directory = kperf.uv.fs_stat(path).type == "directory" and path or path:match("^(.*)/")

-- busted runs the .busted of the directory that it starts in, which must not be just any.
local working_directory = kperf.uv.cwd()
package.preload.back_to_working_directory = function()
  kperf.uv.chdir(working_directory)
end

local arguments = {
  path,
  "--directory=" .. directory,
  "--helper=back_to_working_directory",
  "--cpath=" .. directory .. "/?.so",
  "--output=" .. HANDLERS[options.format],
  "--lpath=" .. ("@/?.lua;@/?/init.lua;@/../?.lua;@/../?/init.lua"):gsub("@", { ["@"] = directory }),
  options.filter and "--filter=" .. options.filter,
}
os.exit(require("kperf.testing").run(arguments))
