-- Profiles for BOLT and clang, against those that LLVM's own converters make of the same records.
local branches = require("support.branches")
local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local SOURCE = support.root .. "/tests/workloads/branchy.c"
local LLVM = "/usr/lib/llvm-19/bin/"

-- Lazy binding would run the head of the PLT, which has no symbol and which only BOLT names.
local function compile(path, ...)
  local flags = { "clang", "-O2", "-g", "-fdebug-info-for-profiling", "-Wl,--emit-relocs,-z,now", ... }
  local result = support.run(support.prefixed(flags, { "-o", path, SOURCE }))
  assert.equal(0, result.status, result.stderr)
  return result.stderr
end

-- perf2bolt adds the source file to a local symbol's name, which BOLT takes with or without.
local function edges_of(path)
  local lines = {}
  for line in io.lines(path) do
    table.insert(lines, (line:gsub("/[%w_]+%.c/", "/")))
  end
  table.sort(lines)
  return lines
end

local function in_llvms_order(path)
  return support.output({ LLVM .. "llvm-profdata", "merge", "--sample", "--text", path, "-o", "-" })
end

local function llvm_profgen(recording, program)
  local script = perfdata.perf({ "script", "-i", recording, "-F", "ip,brstack", "--show-mmap-events" })
  local profile = program .. ".their.prof"
  support.output({
    LLVM .. "llvm-profgen",
    "--perfscript=" .. support.write(program .. ".script", script),
    "--binary=" .. program,
    "--format=text",
    "--output=" .. profile,
  })
  return profile
end

describe("a single-stepped program", function()
  support.skip_rest_unless(
    support.which("clang") and support.which("perf") and support.exists(LLVM .. "perf2bolt"),
    "needs clang, perf and BOLT 19"
  )
  local directory, program, run, recording, samples

  setup(function()
    directory = support.scratch()
    program = directory .. "/branchy"
    compile(program)
    run = branches.step(program)
    recording = branches.recording(run, { overlap = true })
    samples = perfdata.load(recording)
    local result =
      support.kperf({ "branches", "-i", recording, "-o", "our.fdata", "-o", "our.prof", cwd = directory })
    assert.equal(0, result.status, result.stderr)
  end)

  it("has perf2bolt's profile", function()
    local theirs = directory .. "/their.fdata"
    support.output({ LLVM .. "perf2bolt", "-p", recording, "-o", theirs, program })
    assert.is_true(#edges_of(theirs) > 30)
    assert.same(edges_of(theirs), edges_of(directory .. "/our.fdata"))
  end)

  it("has llvm-profgen's profile", function()
    -- Here a call that begins a sample is counted, while the line that it is on is not.
    local apart = branches.recording(run)
    perfdata.load(apart):save(directory .. "/apart.prof")
    local theirs = llvm_profgen(apart, program)
    assert.matches("%d%.%d+: collatz:", support.read(theirs))
    assert.equal(in_llvms_order(theirs), in_llvms_order(directory .. "/apart.prof"))
  end)

  it("has llvm-profgen's lines for a cold part that gcc split off and that never ran", function()
    local split = directory .. "/split"
    support.output({ "gcc", "-O2", "-g", "-freorder-blocks-and-partition", "-o", split, SOURCE })
    support.skip_unless(
      support.output({ "nm", split }):find("interpret.cold", 1, true),
      "gcc split nothing off"
    )
    local records = branches.recording(branches.step(split))
    perfdata.load(records):save(split .. ".prof")
    assert.equal(in_llvms_order(llvm_profgen(records, split)), in_llvms_order(split .. ".prof"))
  end)

  it("runs as before once llvm-bolt has used our profile", function()
    local optimized = directory .. "/bolted"
    local log = support.output({
      LLVM .. "llvm-bolt",
      program,
      "-o=" .. optimized,
      "-data=" .. directory .. "/our.fdata",
      "-reorder-blocks=ext-tsp",
      "-split-functions",
    })
    assert.matches(" 4 out of %d+ functions in the binary %b() have non%-empty execution profile", log)
    assert.not_matches("stale", log)
    assert.equal(support.output({ program }), support.output({ optimized }))
  end)

  it("runs as before once clang has used our profile", function()
    local optimized = directory .. "/rebuilt"
    local remarks = compile(
      optimized,
      "-fprofile-sample-use=" .. directory .. "/our.prof",
      "-Rpass-analysis=sample-profile"
    )
    assert.matches("Applied %d+ samples from profile", remarks)
    assert.not_matches("warning", remarks)
    assert.equal(support.output({ program }), support.output({ optimized }))
  end)

  it("has the same profiles from its branches' rows, and from a .db or a .data", function()
    samples:save(directory .. "/stored.db")
    samples:save(directory .. "/stored.data")
    local inputs = {
      samples:branches(),
      kperf.open(directory .. "/stored.db"):table(),
      kperf.open(directory .. "/stored.data"):table(),
    }
    for _, rows in ipairs(inputs) do
      for _, extension in ipairs({ ".fdata", ".prof" }) do
        rows:save(directory .. "/again" .. extension, { binary = "branchy" })
        assert.same(edges_of(directory .. "/our" .. extension), edges_of(directory .. "/again" .. extension))
      end
    end
  end)

  it("has the block counts that its source implies", function()
    local blocks = samples:blocks():where({ func = "interpret" }):sort("ip")
    assert.equal(25, blocks[1].count)
    assert.equal(blocks[1].count * blocks[1].instructions, blocks[1].executed)
    assert.equal(0, #blocks:where({ count = { min = 25 * 5 + 1 } }))
  end)

  it("has one frame for each end of a branch, in inlined code too", function()
    assert.is_true(#samples:branches():where({ inline_func = "collatz" }) > 0)
    for row in samples:head(#samples - 1):rows() do
      assert.equal(64, #row.branches:frames())
    end
  end)

  it("has the same edges when SPE has sampled them", function()
    local records, packets = { files.comm({ tid = 7 }, "branchy") }, {}
    for _, mapping in ipairs(run.mappings) do
      local start, size, offset, path = unpack(mapping)
      table.insert(records, files.mmap({ tid = 7 }, 2, start, size, path, offset))
    end
    for i, branch in ipairs(run.branches) do
      local target, events = files.address(1, branch[2], 0x80), branch[3] == 1 and 0x82 or 2
      packets[i] =
        files.record({ op = 0x200, pc = branch[1], more = target, events = events, tid = 7, ticks = i })
    end
    table.insert(records, files.data({}, table.concat(packets)))
    -- Files without build ids are opened only for a recording of this architecture.
    local bytes = files.file(records):gsub("aarch64%z", (support.arch .. "\0\0"):sub(1, 8))
    local spe = kperf.open(perfdata.saved(bytes)):table("spe")
    spe:save(directory .. "/spe.db")
    spe:save(directory .. "/spe.data")
    local function shown(rows)
      local columns = { "from", "to", "from_func", "to_func", "count", "mispredictions" }
      return files.lines(rows:edges():sort("from", "to"), columns)
    end
    local expected = shown(perfdata.load(branches.recording(run)))
    assert.same(expected, shown(spe))
    assert.same(expected, shown(kperf.open(directory .. "/spe.db"):table()))
    assert.same(expected, shown(kperf.open(directory .. "/spe.data"):table("spe")))
    assert.equal(25, spe:blocks():where({ func = "interpret" }):sort("ip")[1].count)
  end)

  it("is shown by the tool", function()
    local result =
      support.kperf({ "branches", "-i", branches.recording(run), "-o", directory .. "/page.html" })
    assert.equal(0, result.status, result.stderr)
    assert.matches(("^%d branches in"):format(#run.branches), result.stdout)
    assert.matches("Hot edges.*compare.*Mispredictions by line.*Basic blocks.* compare ", result.stdout)
  end)

  it("is refused where a profile would be wrong or empty", function()
    local calls, path =
      perfdata.load(branches.recording(run, { filter = branches.ANY_CALL })), directory .. "/no"
    calls:save(path .. ".data")
    support.raises("usage", "any_call", calls.save, calls, path .. ".fdata")
    support.raises("usage", "any_call", calls.blocks, (perfdata.load(path .. ".data")))
    support.raises("usage", "none of these branches is in other", samples.save, samples, path .. ".prof", {
      binary = "other",
    })
    support.raises("usage", "no branches", samples.branches, samples:select("ip"))
    assert.is_false(support.exists(path .. ".fdata") or support.exists(path .. ".prof"))
  end)
end)
