local bench = require("bench")
local kperf = require("kperf")
local support = require("support")
local symbolizer = require("support.symbolizer")

local COUNT = 100000

local LLVM = "llvm-symbolizer-19"

local SAVE_FRAMES = [[
  local addresses = {}
  for line in io.lines() do
    addresses[#addresses + 1] = tonumber(line)
  end
  kperf.symbols(%q):frames(addresses):select({ "index", "func", "file", "line" }):save(%q)
]]

local PRINT_FRAMES = [[
  local symbols = kperf.symbols(%q)
  for line in io.lines() do
    for _, frame in ipairs(symbols:resolve(tonumber(line))) do
      io.write(("%%s\n%%s:%%d\n"):format(frame.func or "??", frame.file or "??", frame.line or 0))
    end
    io.write("\n")
  end
]]

local function debug_file(path, package)
  local notes = support.exists(path) and support.output({ "readelf", "-n", path }) or ""
  local head, tail = notes:match("Build ID: (%x%x)(%x+)")
  local debug = ("/usr/lib/debug/.build-id/%s/%s.debug"):format(head, tail)
  support.skip_unless(support.exists(debug), package .. " is not installed")
  return debug
end

-- Every byte of every function is as likely as another.
local function random_addresses(functions)
  local bytes, seen = {}, {}
  for _, func in ipairs(functions) do
    for address = func.start, seen[func.start] and 0 or func.start + func.size - 1 do
      bytes[#bytes + 1] = address
    end
    seen[func.start] = true
  end
  math.randomseed(1)
  local addresses = {}
  for index = 1, COUNT do
    addresses[index] = bytes[math.random(#bytes)]
  end
  return addresses
end

-- LLVM is given the debug file itself, since it would not look there for symbols.
local function agreement(path, debug, functions, addresses)
  local symbols, same, count = kperf.symbols(path, { demangle = false }), symbolizer.comparer(functions), 0
  for index, theirs in ipairs(symbolizer.frames(debug, addresses)) do
    count = count + (same(symbols:resolve(addresses[index]), theirs) and 1 or 0)
  end
  symbols:close()
  return count
end

local function case(title, name, package, memory_target)
  bench.case(("Naming 100,000 addresses of %s"):format(title), function()
    support.need(LLVM, "llvm-symbolizer", "llvm-nm", "readelf")
    local path = ("/usr/lib/%s-linux-gnu/%s"):format(support.arch, name)
    local debug = debug_file(path, package)
    local functions = symbolizer.functions(debug)
    local addresses = random_addresses(functions)
    local input = symbolizer.address_file(addresses)
    -- Each writes its answers to a file. A first run finds the cache empty, and fills it.
    local directory = support.scratch()
    local function contender(who, words, is_first_run)
      local command =
        support.prefixed({ "env", "XDG_CACHE_HOME=" .. directory .. "/cache", "KPERF_CACHE_MB=" }, words)
      command.stdin, command.stdout = input, directory .. "/frames.txt"
      local function before()
        support.output({
          "rm",
          "-rf",
          "frames.txt",
          "frames.csv",
          is_first_run and "cache" or nil,
          cwd = directory,
        })
      end
      return { name = who, command = command, before = before }
    end
    local together = { support.binary, "-e", SAVE_FRAMES:format(path, directory .. "/frames.csv") }
    local peer = contender("llvm-symbolizer", { LLVM, "--obj=" .. path })
    peer.version = { LLVM, "--version" }
    local one_by_one, first, second, llvm = bench.race({
      contender("`resolve` for each", { support.binary, "-e", PRINT_FRAMES:format(path) }, true),
      contender("`frames`", together, true),
      contender("`frames` a second time", together),
      peer,
      warmups = 0,
      repeats = 3,
    })
    bench.figure(
      "equal to llvm-symbolizer's",
      agreement(path, debug, functions, addresses),
      { at_least = 0.995 * COUNT }
    )
    bench.ratio("wall", llvm, first, { at_least = 5 })
    bench.ratio("wall", llvm, second)
    bench.ratio("wall", llvm, one_by_one)
    bench.ratio("memory", first, llvm, memory_target)
  end)
end

case("libc", "libc.so.6", "libc6-dbg")
case(
  "a C++ library with 154 MB of .debug_info",
  "ceph/libceph-common.so.2",
  "librados2-dbg",
  { at_most = 1 / 2 }
)
