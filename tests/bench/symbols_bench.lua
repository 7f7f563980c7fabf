local bench = require("bench")
local kperf = require("kperf")
local support = require("support")
local symbolizer = require("support.symbolizer")

local COUNT = 100000

local PRINT_FRAMES = [[
  local symbols = kperf.symbols(%q)
  for line in io.lines() do
    for _, frame in ipairs(symbols:resolve(tonumber(line))) do
      io.write(("%%s\n%%s:%%d\n"):format(frame.func or "??", frame.file or "??", frame.line or 0))
    end
    io.write("\n")
  end
]]

local PRINT_FUNCTIONS = [[
  local symbols = kperf.symbols(%q)
  for line in io.lines() do
    io.write(symbols:func(tonumber(line)) or "??", "\n")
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

local function case(title, name, package, targets)
  bench.case(("Naming 100,000 addresses of %s"):format(title), function()
    support.need("llvm-symbolizer", "llvm-nm", "readelf")
    local path = ("/usr/lib/%s-linux-gnu/%s"):format(support.arch, name)
    local debug = debug_file(path, package)
    local functions = symbolizer.functions(debug)
    local addresses = random_addresses(functions)
    local input = symbolizer.address_file(addresses)
    local function contender(who, command)
      command.stdin, command.stdout = input, "/dev/null"
      return { name = who, command = command }
    end
    local peer = contender("llvm-symbolizer", { "llvm-symbolizer", "--obj=" .. path })
    peer.version = { "llvm-symbolizer", "--version" }
    local ours, functions_only, llvm = bench.race({
      contender("kperf-lua", { support.binary, "-e", PRINT_FRAMES:format(path) }),
      contender("`func` alone", { support.binary, "-e", PRINT_FUNCTIONS:format(path) }),
      peer,
      warmups = 0,
      repeats = 3,
    })
    bench.figure(
      "equal to llvm-symbolizer's",
      agreement(path, debug, functions, addresses),
      { at_least = 0.995 * COUNT }
    )
    bench.ratio("wall", llvm, ours, targets.wall)
    bench.ratio("memory", ours, llvm, targets.memory)
    bench.ratio("wall", functions_only, ours)
    bench.ratio("memory", functions_only, ours)
  end)
end

case("libc", "libc.so.6", "libc6-dbg", { wall = { at_least = 3 } })
case(
  "a C++ library with 154 MB of .debug_info",
  "ceph/libceph-common.so.2",
  "librados2-dbg",
  { wall = { at_least = 2 }, memory = { at_most = 1 / 2 } }
)
