-- Names, frames and flame graphs of real samples: every page fault of a known program.
local cjson = require("cjson")
local kperf = require("kperf")
local shapes = require("support.shapes")
local support = require("support")

local HOSTILE = '=a;b]]></script><script>x="&\27[2J\n\255\239\191\191'
local OWN = { "leaf", "inliner", HOSTILE }

local sample = shapes.sample

local function by(t, key, column)
  local found = {}
  for row in t:rows() do
    found[row[key]] = row[column]
  end
  return found
end

local function saved(t, name, options)
  local path = support.scratch() .. "/" .. name
  t:save(path, options)
  return support.read(path), path
end

describe("sampled stacks", function()
  local program, samples

  support.skip_rest_unless(support.is_root, "only root may lock a ring for a burst of whole stacks")

  setup(function()
    program = shapes.renamed(HOSTILE)
    -- The first row of a function may be a fault on its code; those on data come from one address.
    local all = sample(program, { stack = true }):where({ func = OWN })
    samples = all:join(all:top("ip", 3):select("ip"), "ip")
  end)

  it("name functions, inlined functions, files and lines", function()
    assert.same({ leaf = 600, inliner = 300, [HOSTILE] = 100 }, by(samples:top("func"), "func", "count"))
    local row = samples:where({ func = "inliner" })[1]
    assert.same({ "touch", "call_shapes" }, { row.inline_func, row.module })
    local source = support.read(support.root .. "/tests/workloads/call_shapes.c")
    assert.equal(select(2, source:match("^.-the faulting line"):gsub("\n", "")) + 1, row.line)
    assert.matches("call_shapes%.c$", row.file)
    assert.equal(0, samples:stats().unnamed)
  end)

  it("are searched by any function, inlined or not", function()
    assert.equal(300, #samples:where({ stack = { contains = "inliner" } }))
    assert.equal(700, #samples:where({ stack = { except = "inliner" } }))
    assert.equal(300, by(samples:callers("touch"), "func", "count").inliner)
    assert.same({ touch = 300 }, by(samples:callees("inliner"), "func", "count"))
    assert.equal(
      #samples:where({ stack = { contains = "recurse" } }),
      by(samples:callers("recurse"), "func", "count").recurse
    )
  end)

  it("give frames from the innermost, with the inlined ones", function()
    local row = samples:where({ func = "inliner" })[1]
    local frames = row.stack:frames()
    for i, expected in ipairs({ { "touch", true }, { "inliner", false }, { "main", false } }) do
      assert.same(expected, { frames[i].func, frames[i].inlined })
      assert.is_false(frames[i].kernel)
    end
    assert.is_true(frames[1].ip == row.ip and frames[1].vaddr % 4096 == row.ip % 4096)
    assert.matches(";main;inliner$", tostring(row.stack))
  end)

  it("keep their names through grouping, selecting and rebuilding", function()
    local expected = by(samples:top("func"), "func", "count")
    assert.same(expected, by(samples:group("ip"), "func", "count"))
    assert.same(expected, by(samples:group("stack"), "func", "count"))
    assert.same(expected, by(samples:sort("-time"):select("stack"):top("func"), "func", "count"))
    local rebuilt = kperf.table({ { stack = samples[1].stack } })
    assert.equal("leaf", rebuilt[1].func)
    assert.is_true(rebuilt[1].stack == samples[1].stack and samples[1].stack ~= samples[#samples].stack)
  end)

  it("keep their names when two sources are concatenated", function()
    local other = sample(program, { stack = true }):where({ func = "inliner" }):tail(50)
    local both = kperf.concat({ samples, other })
    collectgarbage()
    assert.equal(350, by(both:top("func"), "func", "count").inliner)
    assert.equal(1050, by(both:top("func", { inclusive = true }), "func", "count").main)
  end)

  it("count recursion once in inclusive totals", function()
    local top = samples:top({ "func", "module" }, nil, { inclusive = true })
    local percent, self = by(top, "func", "percent"), by(top, "func", "self")
    assert.same({ 100, 60, 60, 30 }, { percent.main, percent.recurse, percent.leaf, percent.inliner })
    assert.same({ 0, 0, 60 }, { self.main, self.recurse, self.leaf })
    assert.equal(1000, by(samples:top("module", { inclusive = true }), "module", "count").call_shapes)
  end)

  it("fold into a line each, from counted rows too, and from ip alone", function()
    local text = saved(samples, "a.folded")
    assert.equal(
      'main;=a:b]]></script><script>x="&\\x1b[2J\\x0a\\xff\239\191\191 100\n'
        .. "main;inliner 300\nmain;recurse;recurse;recurse;recurse;leaf 600\n",
      (text:gsub("[^\n]*;main;", "main;"))
    )
    assert.equal(text, (saved(samples:group("stack"), "a.folded")))
    assert.matches("\ninliner 300\nleaf 600\n$", (saved(samples:select("ip"), "a.folded")))
    assert.equal("", (saved(samples:head(0), "a.folded")))
  end)

  it("carry func and module into JSON", function()
    local row = cjson.decode((saved(samples:head(1), "a.json")))[1]
    assert.same({ "leaf", "call_shapes", kperf.hex(samples[1].ip) }, { row.func, row.module, row.ip })
  end)

  it("show module and offset without symbols, count those rows, and warn once", function()
    support.need("strip")
    local stripped = support.scratch() .. "/bare"
    support.output({ "strip", "-o", stripped, program })
    local code = [[
      local t = kperf.sample({ event = "page-faults:u", period = 1 }):collect():where({ module = "bare" })
      print(t:top("func")[1].func, t:head(500):top("func")[1].count, t:stats().unnamed == #t)]]
    local result = support.kperf({ "-e", code, "--", stripped })
    assert.matches("^bare%+0x%x+\t%d+\ttrue\n$", result.stdout)
    assert.equal(1, select(2, result.stderr:gsub("no function name, most of them in bare\n  install", "")))
  end)

  it("give all addresses of a function without a symbol one name", function()
    support.need("strip")
    local stripped = support.scratch() .. "/bare"
    support.output({ "strip", "-o", stripped, program })
    local code = [[
      local t = kperf.sample({ event = "page-faults:u", period = 1, stack = true, ring = "128MiB" }):collect()
      local calls = t:group("stack"):where({ count = { min = 100 } }):sort("-count")
      print(calls[1].stack:funcs()[6], calls[2].stack:funcs()[2], calls[3].stack:funcs()[2])]]
    -- The three are different calls in main.
    assert.matches("^(bare%+0x%x+)\t%1\t%1\n$", support.kperf({ "-e", code, "--", stripped }).stdout)
  end)

  it("make a well-formed flame graph, even of nothing", function()
    support.need("xmllint")
    for count, t in pairs({ ["1"] = samples, ["0"] = samples:head(0) }) do
      local _, path = saved(t, "a.svg", { title = HOSTILE })
      local query = "count(//*[local-name()='g'][starts-with(., 'leaf\n60.00%, 600 samples')])"
      assert.equal(count, support.output({ "xmllint", "--xpath", query, path }):match("%d+"))
    end
  end)
end)
