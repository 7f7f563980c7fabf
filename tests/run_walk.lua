-- A random walk over the API, which no step may crash: kperf-lua tests/run_walk.lua SEED STEPS
local kperf = require("kperf")

local options = kperf.options({
  "Uses the whole API at random, rightly and wrongly.",
  seed = { position = 1, default = 1 },
  steps = { position = 2, default = 2000 },
  verbose = { default = false, help = "Name each call before it is made, and count them at the end." },
  strict = { default = false, help = "Also fail for an error that is not one of kperf's." },
})

-- The host closes this last, once the walk's sources have finished their files.
require("kperf.internal.run").own({ close = require("support").remove_scratch })

local passed = require("walk").run(options)
print(passed and "1 passed, 0 failed, 0 skipped" or "0 passed, 1 failed, 0 skipped")
os.exit(passed)
