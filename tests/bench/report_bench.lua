local bench = require("bench")
local browser = require("support.browser")
local kperf = require("kperf")
local support = require("support")

local SAMPLES = 1e6

-- A compiler's stacks are deep and varied, which makes a large call tree.
local function sample_a_compiler()
  local source =
    support.write(support.scratch() .. "/big.cc", '#include <regex>\nstd::regex pattern("a+");\n')
  local runs, count = {}, 0
  while count < SAMPLES do
    local process = kperf.launch({ "g++", "-O2", "-c", "-o", "/dev/null", source })
    local samples =
      kperf.sample({ target = process, event = "cpu-clock", hz = 25000, stack = true }):collect()
    assert(#samples > 0, "g++ gave no samples")
    runs[#runs + 1], count = samples, count + #samples
  end
  return kperf.concat(runs):head(SAMPLES)
end

bench.case("An HTML report of a million samples of g++", function()
  support.need("chromium", "g++")
  local samples, path = sample_a_compiler(), support.scratch() .. "/report.html"
  local saving = bench.race({
    {
      name = "save",
      run = function()
        samples:save(path)
      end,
    },
    repeats = 1,
  })
  local page = browser.start()
  local function timed(action)
    return 1e6
      * page:run(
        ("const began = performance.now(); %s; await frame(); return performance.now() - began"):format(
          action
        )
      )
  end
  local viewing = bench.race({
    {
      name = "Chromium",
      version = { "chromium", "--version" },
      run = function()
        local opening = 1e6 * page:open(path)
        assert(page:get("text('.summary')"):find("^1,000,000 samples"), "the page lacks samples")
        return {
          opening = opening,
          selecting = timed("all('.overlay')[0].dispatchEvent(new KeyboardEvent('keydown', { key: '+' }))"),
          narrowing = timed("all('.callers .narrow')[0].click()"),
          widening = timed("all('.filter').at(-1).click()"),
          inverting = timed(
            "all('.flame button').find((button) => button.textContent === 'Inverted').click()"
          ),
        }
      end,
    },
    warmups = 0,
  })
  page:close()
  bench.figure("calls in its tree", #require("kperf.native.page").calls(samples))
  bench.figure("saving", saving.wall, { unit = "ns" })
  bench.figure("size", require("luv").fs_stat(path).size, { unit = "B" })
  bench.figure("opening, until it is drawn", viewing.opening, { unit = "ns", at_most = 2e9 })
  bench.figure("selecting half of the time", viewing.selecting, { unit = "ns", at_most = 2e8 })
  bench.figure("narrowing to a function", viewing.narrowing, { unit = "ns", at_most = 2e8 })
  bench.figure("removing that filter", viewing.widening, { unit = "ns", at_most = 2e8 })
  bench.figure("inverting", viewing.inverting, { unit = "ns" })
end)
