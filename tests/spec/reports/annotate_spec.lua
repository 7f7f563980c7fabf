local annotate = require("kperf.annotate")
local kperf = require("kperf")
local shapes = require("support.shapes")
local support = require("support")

local HOSTILE = "bad\27[2J\n(int)"

-- The addresses of a function's instructions, by objdump.
local function addresses_in(program, func)
  local addresses = {}
  local text = support.output({ "objdump", "--no-show-raw-insn", "--disassemble=" .. func, program })
  for address in text:gmatch("\n +(%x+):\t") do
    table.insert(addresses, "0x" .. address)
  end
  return addresses
end

local function addresses_of(instructions)
  local addresses = {}
  for row in instructions:rows() do
    table.insert(addresses, kperf.hex(row.ip))
  end
  return addresses
end

describe("annotate", function()
  local program, faults

  setup(function()
    program = shapes.renamed(HOSTILE)
    faults = shapes.faults(program, HOSTILE)
  end)

  it("finds the hottest function, one without its parameters, and an inlined one", function()
    local function found(name)
      local rows, spelt = annotate.find(faults, name)
      return { #rows, spelt }
    end
    assert.same(
      { { 600, "leaf" }, { 100, HOSTILE }, { 1000, "touch" } },
      { found(), found("bad\27[2J\n"), found("touch") }
    )
    support.raises("not_found", 'did you mean "inliner"', annotate.find, faults, "inlinre")
    support.raises("not_found", "no samples", annotate.find, faults:head(0))
    support.raises("usage", 'a sampled "ip"', annotate.lines, faults:top("func"))
  end)

  it("lists the sampled line among its neighbours", function()
    shapes.need_source(faults)
    local lines = annotate.lines(annotate.find(faults, "leaf"), { context = 1 })
    assert.same({ 3, 0, 0 }, { #lines, lines[1].count, lines[3].percent })
    local row = lines[2]
    assert.same({ shapes.line(), 600, 100 }, { row.line, row.count, row.percent })
    assert.equal("        *next_page = 1; // the faulting line", row.source)
  end)

  it("puts the faults on the instruction that stores #guest", function()
    local sampled = annotate.instructions(faults):where({ count = { min = 1 } }):sort("-count")
    assert.same({ 3, 600, 60, "leaf" }, { #sampled, sampled[1].count, sampled[1].percent, sampled[1].func })
    assert.matches(support.arch == "x86_64" and "^mov byte ptr %[" or "^strb ", sampled[1].instruction)
    assert.equal(shapes.line(), sampled[1].line)
  end)

  it("lists the instructions that objdump does, of a stripped program too", function()
    support.need("objdump", "strip")
    local expected = addresses_in(program, "leaf")
    assert.same(expected, addresses_of(annotate.instructions((annotate.find(faults, "leaf")))))
    local stripped = support.scratch() .. "/stripped"
    support.output({ "strip", "-o", stripped, program })
    assert.same(expected, addresses_of(annotate.instructions((annotate.find(shapes.sample(stripped, {}))))))
  end)

  it("takes a database's code only from the build that was sampled", function()
    local directory, moved = support.scratch(), support.scratch()
    local copy = shapes.renamed("any")
    shapes.faults(copy, "any"):save(directory .. "/faults.db")
    local function hottest(options)
      local rows = annotate.find(kperf.open(directory .. "/faults.db"):table())
      local row = annotate.instructions(rows, options):sort("-count")[1]
      return { row.func, row.count, row.instruction }
    end
    local expected = hottest()
    assert.is_string(expected[3])
    assert(os.rename(copy, moved .. "/call_shapes"))
    support.write(copy, support.read(support.workload("shares")))
    assert.same({ "leaf", 600 }, hottest())
    assert.same(expected, hottest({ symbols = moved }))
  end)

  it("checks the source of a .db against the binary that `symbols` has", function()
    shapes.need_source(faults)
    local directory, moved = support.scratch(), support.scratch()
    local copy = shapes.renamed("any")
    shapes.faults(copy, "any"):save(directory .. "/faults.db")
    assert(os.rename(copy, moved .. "/call_shapes"))
    local function listed(...)
      return support.output({
        support.binary,
        "annotate",
        "--show=lines",
        "-i",
        directory .. "/faults.db",
        ...,
      })
    end
    assert.not_matches("the faulting line", listed())
    assert.matches("the faulting line", listed("--symbols", moved))
  end)

  it("takes `context` for lines and instructions alike, and `script` only for lines", function()
    local rows = annotate.find(faults, "leaf")
    local near = annotate.instructions(rows, { context = 1 })
    assert.same({ 3, 600 }, { #near, near[2].count })
    assert.equal(
      annotate.format(annotate.lines(rows, { context = 1 })),
      annotate.format(annotate.lines(rows), { context = 1 })
    )
    support.raises("usage", "has no instructions", annotate.instructions, rows, { script = true })
  end)

  it("gives mean latencies, and weighs by them", function()
    local timed = faults:with("latency", function(row)
      return row.func == "inliner" and 40 or row.func == "leaf" and 5 or nil
    end, { unit = "cycles" })
    local slowest = annotate.instructions(timed, { weight = "latency" }):sort("-percent")[1]
    assert.same({ "inliner", 40, 80 }, { slowest.func, slowest.latency, slowest.percent })
    assert.near(15000 / 900, annotate.lines(timed, { context = 0 })[1].latency, 1e-9)
  end)

  it("shows hostile names as text", function()
    local text = annotate.format(annotate.instructions((annotate.find(faults, HOSTILE))), { color = false })
    assert.matches("bad\\x1b[2J\\x0a(int) in call_shapes", text, 1, true)
    assert.is_nil(text:find("\27"))
  end)

  it("gives the latency of arm64 instructions from a recording of SPE, on any machine", function()
    local path = support.data("spe/recorded/per-thread.data")
    local directory = path:match("^(.*)/")
    local rows, name = annotate.find(kperf.open(path, { symbols = directory }):table("spe"))
    local hottest = annotate.instructions(rows):sort("-count")[1]
    local same = rows:where({ ip = rows:top("ip", 1)[1].ip })
    assert.same({ #same, same:sum("latency") / #same }, { hottest.count, hottest.latency })
    assert.matches("^%l+ +[wx]%d", hottest.instruction)
    local text = support.output({ support.binary, "annotate", "-i", path, "--symbols", directory })
    assert.matches(name .. " in phases", text, 1, true)
    assert.matches(
      (" %.1f    %s  %s"):format(hottest.latency, kperf.hex(hottest.ip), hottest.instruction),
      text,
      1,
      true
    )
  end)

  it("is a tool, for commands and for recordings", function()
    shapes.need_source(faults)
    local path = support.scratch() .. "/faults.data"
    local live = support.output({
      support.binary,
      "annotate",
      "inliner",
      "-e",
      "page-faults:u",
      "-c",
      "1",
      "-o",
      path,
      "--",
      program,
    })
    assert.matches("^inliner: 30%d of 1,%d+ samples\n", live)
    assert.matches("%% +300 +%d+ +%*next_page = 1;", live)
    assert.matches("%% +300 +0x%x+  %l", live)
    assert.equal(live, support.output({ support.binary, "annotate", "inliner", "-i", path }))
    assert.matches(
      'unknown sampled module "none"',
      support.kperf({ "annotate", "--module", "none", "-i", path }).stderr
    )
  end)
end)
