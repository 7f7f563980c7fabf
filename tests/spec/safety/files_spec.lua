-- Files that a profiled process controls. Each case runs in a host of its own, so that a hang or a
-- crash fails only that case.
local binaries = require("support.binaries")
local support = require("support")

-- It needs no library, so it runs in an empty root, and spends all its time on line 3.
local SPINNER = [[
volatile int counter; struct shared { long a, b, c, d; struct shared *next; } shared;
static inline __attribute__((always_inline)) void inner(void) {
    for (;;) counter++; // the marker
}
void outer(void) { inner(); }
]]
local BUILD = "gcc -O1 -g -nostdlib -static -e outer -o case case.c "
local SPLIT =
  "; objcopy --only-keep-debug case case.debug; strip case; objcopy --add-gnu-debuglink=case.debug case"

-- Prints what is known of the hottest place.
local REPORT = [[
  local source = kperf.sample({ event = "cpu-clock:u", hz = 5000 })
  local rows
  for batch in source:batches("10ms") do
    rows = batch:where({ module = "case" })
    if #rows > 0 then break end
  end
  local row = rows[1]
  local line = require("kperf.annotate").lines(rows, { context = 0 })[1]
  print(row.func:gsub("%+.*", "+"), row.inline_func == "inner", (line.source or ""):find("marker") ~= nil)
  os.exit()
]]

local function built(commands)
  local directory = binaries.directory({ ["case.c"] = SPINNER })
  binaries.shell(directory, BUILD .. commands)
  return directory
end

-- The function, then " inner" if the inlined one has its name, and " source" if its text was read.
local function known(target)
  local result = support.kperf({ "-e", REPORT, unpack(target) })
  assert(result.status == 0, result.stderr)
  local func, inlined, source = result.stdout:match("^(%S+)\t(%a+)\t(%a+)")
  return func .. (inlined == "true" and " inner" or "") .. (source == "true" and " source" or "")
end

-- A root whose copy of `directory` has only these files.
local function jail(directory, files)
  support.skip_unless(support.is_root, "chroot needs root")
  local root = support.scratch()
  binaries.shell(directory, ("mkdir -p %s%s; cp %s %s%s"):format(root, directory, files, root, directory))
  return root
end

local function known_in(root, directory)
  return known({ "--", "chroot", root, directory .. "/case" })
end

describe("a process with a root of its own", function()
  it("has its source read there, and never from ours", function()
    local directory = built("")
    local root = jail(directory, "case")
    assert.equal("outer inner", known_in(root, directory))
    for _, destination in ipairs({ directory, ("../"):rep(12) .. directory, "/proc/self/root" .. directory }) do
      binaries.shell(root .. directory, ("ln -sf %s/case.c ."):format(destination))
      assert.equal("outer inner", known_in(root, directory))
    end
    assert.equal("outer inner source", known_in(jail(directory, "case.c case"), directory))
  end)

  it("has its debug link followed there, and never in ours", function()
    local directory = built(SPLIT)
    local root = jail(directory, "case")
    assert.equal("case+", known_in(root, directory))
    binaries.shell(root .. directory, ("ln -s %s/case.debug ."):format(("../"):rep(12) .. directory))
    assert.equal("case+", known_in(root, directory))
    assert.equal("outer inner", known_in(jail(directory, "case case.debug"), directory))
  end)

  it("has it followed there when we attach, though /proc spells its paths from our root", function()
    local directory = built(SPLIT)
    local child = support.spawn({ "chroot", jail(directory, "case case.debug"), directory .. "/case" })
    finally(function()
      child:close()
    end)
    support.wait_until(function()
      return support.read(("/proc/%d/comm"):format(child.pid)) == "case\n"
    end)
    assert.equal("outer inner", known({ "-p", tostring(child.pid) }))
  end)

  it("cannot climb out of our debug directory by its link", function()
    local directory = built(SPLIT)
    local name = ("../"):rep(12) .. directory .. "/case.debug"
    support.write(directory .. "/link", name .. ("\0"):rep(8 - #name % 4))
    binaries.shell(directory, "objcopy --update-section .gnu_debuglink=link case")
    assert.equal("outer inner source", known({ "--", directory .. "/case" }))
    assert.equal("case+", known_in(jail(directory, "case"), directory))
  end)

  it("has its .dwo files read there, and never from ours", function()
    local directory = built("-gsplit-dwarf")
    assert.equal("outer", known_in(jail(directory, "case"), directory))
    assert.equal("outer inner", known_in(jail(directory, "case *.dwo"), directory))
  end)

  it("has its dwz file read there, and never from ours", function()
    support.need("dwz")
    local directory = built("; cp case twin; dwz -m $PWD/shared.debug case twin")
    assert.equal("outer", known_in(jail(directory, "case"), directory))
    assert.equal("outer inner", known_in(jail(directory, "case shared.debug"), directory))
  end)

  it("cannot hang a probe's search with a FIFO for its library cache", function()
    local directory = built("")
    local root = jail(directory, "case")
    binaries.shell(root, "mkdir etc; mkfifo etc/ld.so.cache")
    local child = support.spawn({ "chroot", root, directory .. "/case" })
    finally(function()
      child:close()
    end)
    support.wait_until(function()
      return support.read(("/proc/%d/comm"):format(child.pid)) == "case\n"
    end)
    local code = 'require("kperf.bpf").on("uprobe:libabsent:f", function() end)'
    local result = support.kperf({ "-e", code, "-p", tostring(child.pid) })
    assert.matches('cannot find the program or library "libabsent"', result.stderr)
  end)
end)

describe("in the place of a file that a program names", function()
  local STAND_INS = {
    ["a FIFO"] = "rm FILE; mkfifo FILE",
    ["a directory"] = "rm FILE; mkdir FILE",
    ["a device"] = "ln -sf /dev/zero FILE",
    ["a loop of links"] = "rm FILE; ln -s FILE FILE",
    ["a link through /proc"] = "mkdir -p away; mv FILE away; ln -s /proc/self/root$PWD/away/FILE FILE",
    ["a terabyte of holes"] = "truncate -s 1T FILE",
  }
  local linked, split

  local function replaced(original, files, commands)
    local directory = original.directory
    binaries.shell(directory, "rm -rf *; cp -r " .. original.copy .. "/* .")
    for _, file in ipairs(files) do
      binaries.shell(directory, (commands:gsub("FILE", file)))
    end
    return known({ "--", directory .. "/case" })
  end

  local function kept(commands)
    local original = { directory = built(commands), copy = support.scratch() }
    binaries.shell(original.directory, "cp * " .. original.copy)
    assert.equal("outer inner source", known({ "--", original.directory .. "/case" }))
    return original
  end

  lazy_setup(function()
    linked, split = kept(SPLIT), kept("-gsplit-dwarf")
  end)

  for what, commands in pairs(STAND_INS) do
    it(what .. " costs only what that file would tell", function()
      assert.equal("case+", replaced(linked, { "case.debug" }, commands))
      assert.equal("outer", replaced(split, { "case.dwo", "case.c" }, commands))
    end)
  end
end)

describe("a .dwo file", function()
  it("may be truncated while it is in use", function()
    local directory = binaries.directory({ ["case.c"] = binaries.NESTED })
    binaries.shell(directory, "gcc -O2 -g -gsplit-dwarf -o case case.c")
    local code = [[
      local symbols = kperf.symbols("case")
      symbols:resolve(symbols:address("main"))
      io.open("case.dwo", "w"):close()
      print((require("support.binaries").deepest(symbols)))]]
    local environment = { KPERF_PATH = support.root .. "/tests" }
    local result = support.kperf({ "-e", code, cwd = directory, env = environment })
    assert.same({ 0, binaries.WHOLE .. "\n" }, { result.status, result.stdout })
  end)

  it("is found by a name that stands among the attributes", function()
    local directory = built("-gsplit-dwarf -fno-merge-debug-strings -dumpdir a-name-of-some-length-")
    assert.equal("outer inner source", known({ "--", directory .. "/case" }))
  end)
end)

describe("a section that unpacks to far more than its file", function()
  it("is left unread", function()
    local directory = built("; objcopy --dump-section .debug_str=text case; truncate -s 65M text")
    binaries.shell(directory, "objcopy --update-section .debug_str=text case; rm text")
    binaries.shell(directory, "objcopy --compress-debug-sections=zstd case")
    assert.not_matches("inner", known({ "--", directory .. "/case" }))
  end)
end)

describe("the paths in a recording", function()
  it("may lead to a FIFO", function()
    local kperf = require("kperf")
    local directory, saved = built(""), support.scratch() .. "/saved.data"
    local process = kperf.launch({ directory .. "/case" })
    local source = kperf.sample({ event = "cpu-clock:u", target = process })
    for rows in source:batches("10ms") do
      if #rows > 0 then
        rows:save(saved)
        break
      end
    end
    source:close()
    process:close()
    binaries.shell(directory, "rm case; mkfifo case")
    assert.matches("case%+0x", support.output({ support.binary, "top", "-i", saved }))
  end)
end)
