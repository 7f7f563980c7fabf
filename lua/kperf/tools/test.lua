--- Runs your own busted specs, with all of kperf at hand.
local errors = require("kperf.errors")
local kperf = require("kperf")

local options = kperf.options({
  [[Runs the files named *_spec.lua in a folder and below it. They can require the modules that are
in that folder, in the one above it, or on KPERF_PATH.]],
  [[
Examples:
   kperf-lua test spec
   kperf-lua test spec/trigger_spec.lua --filter 'one hit']],
  path = { position = 1, required = true, help = "A folder of specs, or one spec." },
  filter = { metavar = "PATTERN", help = "Run only the tests whose names match this Lua pattern." },
  format = { choices = { "plain", "tap", "junit", "json" }, default = "plain", help = "How to report." },
})

local HANDLERS = { plain = "plainTerminal", tap = "TAP", junit = "junit", json = "json" }

local path, problem = kperf.uv.fs_realpath(options.path)
if not path then
  errors.raise("not_found", "cannot find the specs: " .. problem, "name a folder with files named *_spec.lua")
end
local folder = kperf.uv.fs_stat(path).type == "directory" and path or path:match("^(.*)/")

-- busted runs the .busted of the folder that it starts in, which must not be just any.
local working_folder = kperf.uv.cwd()
package.preload.back_to_working_folder = function()
  kperf.uv.chdir(working_folder)
end

local arguments = {
  path,
  "--directory=" .. folder,
  "--helper=back_to_working_folder",
  "--cpath=" .. folder .. "/?.so",
  "--output=" .. HANDLERS[options.format],
  "--lpath=" .. ("@/?.lua;@/?/init.lua;@/../?.lua;@/../?/init.lua"):gsub("@", { ["@"] = folder }),
  options.filter and "--filter=" .. options.filter,
}
os.exit(require("kperf.testing").run(arguments))
