-- Usage: kperf-lua seeds.lua DIRECTORY
-- Writes each target's first inputs to DIRECTORY/NAME, and a made-up machine to DIRECTORY/machine.
package.path = arg[0]:gsub("fuzz/seeds.lua$", "?.lua;") .. arg[0]:gsub("fuzz/seeds.lua$", "?/init.lua")

local kperf = require("kperf")
local machines = require("support.machines")
local perfdata = require("support.perfdata")
local spe = require("support.spe_files")
local storage = require("support.storage")
local support = require("support")
local uv = require("luv")

local corpus = ...
local raw, sample, text = perfdata.raw, perfdata.sample, perfdata.text
local u16, u32, u64 = perfdata.u16, perfdata.u32, perfdata.u64

local FORMAT = table.concat({
  "name: seed\nID: 1\nformat:",
  "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n",
  "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;",
  "\tfield:const void * at;\toffset:24;\tsize:8;\tsigned:0;",
  "\tfield:int fd;\toffset:32;\tsize:8;\tsigned:1;",
  "\tfield:__data_loc char[] path;\toffset:40;\tsize:4;\tsigned:0;",
  "\tfield:__u8 mac[sizeof(struct address)];\toffset:44;\tsize:6;\tsigned:0;\n",
  'print fmt: "%d", REC->fd\n',
}, "\n")

local INLINED_CALLS = [[
volatile int sink;
static inline void inner(int n) { while (n--) sink += n; }
static inline void outer(void) { int n = sink; if (n) inner(n); inner(2); }
void _start(void) { outer(); sink = 0; outer(); }
]]

local function write(target, seeds)
  uv.fs_mkdir(corpus .. "/" .. target, tonumber("755", 8))
  for i, bytes in ipairs(seeds) do
    support.write(("%s/%s/%d"):format(corpus, target, i), bytes)
  end
end

local function spe_buffer(count)
  local records = {}
  for i = 1, count do
    local load = { op = 0x100, addr = 0x9000 + i, latency = i, events = 0x1e, source = i, tid = 7, ticks = i }
    local branch = { op = 0x201, more = spe.address(1, 0x1100) .. spe.counter(9, i) .. "\0\0", ticks = i }
    records[i] = spe.record(i % 4 == 0 and branch or load)
  end
  return table.concat(records)
end

local function spe_file()
  local stamp = { tid = 7, time = 1 }
  return spe.file({
    spe.comm(stamp, "seed"),
    spe.mmap(stamp, 2, 0x1000, 0x1000, "/absent/seed"),
    spe.mmap(stamp, 0x2002, 0x9000, 0x1000, "[heap]"),
    spe.kernel_record(15, 0, u32(8, 8), stamp),
    spe.kernel_record(11, 0, u64(0, 64, 0), stamp),
    spe.data({ cpu = 0 }, spe_buffer(5)),
    spe.data({ cpu = 1 }, spe_buffer(2)),
  })
end

-- A zstd frame whose one block is stored as it is.
local function compressed(bytes)
  return raw(81, 0, "\40\181\47\253\0\88" .. u32(#bytes * 8 + 1):sub(1, 3) .. bytes)
end

local function sample_files()
  local event = { fields = "ip tid time addr cpu period read chain branches weight source" }
  local chain = u64(5, perfdata.CONTEXT.kernel, -0x1000, perfdata.CONTEXT.user, 0x1010, 0x1800)
  local rest = u64(0x9000, 1, 1000, 5) .. chain .. u64(1, 0x1010, 0x1020, 2, 30, 0x142)
  local function stamped(record)
    return record:sub(1, 6) .. u16(#record + 8) .. record:sub(9) .. u64(0)
  end
  local records = {
    stamped(perfdata.comm(1, "seed")),
    stamped(perfdata.mmap(1, 0x1000, 0x1000, 0, "/absent/seed")),
    stamped(perfdata.mmap(1, -0x2000, 0x1800, -0x2000, "[kernel.kallsyms]_text", perfdata.KERNEL)),
    stamped(raw(7, 0, u32(8, 7, 8, 7) .. u64(2) .. u32(8, 8) .. u64(2))),
    sample(3, 0x1010, rest),
    perfdata.ROUND,
    sample(2, -0x1000, rest, perfdata.KERNEL),
  }
  local sections = {
    [2] = raw(0, 2, u32(-1) .. ("\1"):rep(24) .. "/absent/seed\0\0\0\0"),
    [3] = text("host"),
    [6] = text("x86_64"),
    [12] = u32(1, 112) .. perfdata.attr(event) .. u32(1) .. text("cycles") .. u64(1),
    [16] = u32(1, 4) .. text("cpu"),
  }
  local plain = { sample(1, 0x1010), sample(2, 0x1020) }
  return perfdata.file({ event }, records, sections),
    perfdata.pipe({ event }, records),
    perfdata.file({ {} }, { compressed(table.concat(plain)) })
end

local function load(bytes, name)
  return kperf.open(perfdata.saved(bytes)):table(name)
end

local function written(rows)
  return support.read(storage.saved(rows, "seed.data"))
end

-- With small pages and no views, a changed byte is likely to matter.
local function database(rows)
  local path = storage.database({ t = rows })
  storage.sqlite(
    path,
    [[PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE type = 'view';
    PRAGMA writable_schema = RESET; PRAGMA page_size = 512; VACUUM]]
  )
  return support.read(path)
end

local function jitdump()
  local function record(type, time, body)
    return u32(type, 16 + #body) .. u64(time) .. body
  end
  return u32(0x4a695444, 1, 40, 0, 0, 0, 0, 0, 0, 0)
    .. record(2, 100, u64(0x1000, 1, 0x1008, 7) .. "old.js\0")
    .. record(0, 100, u64(0, 0x1000, 0x1000, 0x20, 1) .. "old\0")
    .. record(1, 200, u64(0, 0x2000, 0x1000, 0x2000, 0x20, 1))
    .. record(0, 300, u64(0, 0x1000, 0x1000, 0x10, 2) .. "new\0")
end

-- A GCproto that calls a global, an upvalue and a local, with its lines and names.
local function lua_prototype()
  local MOV, UGET, GGET, CALL, FUNCF = 18, 45, 54, 66, 89
  local slot_1 = 0x100
  local code =
    u32(FUNCF, GGET + slot_1, CALL + slot_1, UGET + slot_1, CALL + slot_1, MOV + slot_1, CALL + slot_1)
  local constants, lines, upvalues, locals = u64(0), "\1\1\2\2\3\3", "outer\0", "inner\0\0\7\0"
  local lines_at = 104 + #code + #constants
  local head = u32(0, 0, 0, #code / 4)
    .. u64(0, 0, 0, 0)
    .. u32(1, 0, 0, 1, 0, 0, 10, 3)
    .. u64(lines_at, lines_at + #lines, lines_at + #lines + #upvalues)
  return head .. code .. constants .. lines .. upvalues .. locals
end

local function program(...)
  local path = support.scratch() .. "/seed"
  local flags = "-Wl,-n,-z,norelro,-z,max-page-size=16,--eh-frame-hdr,--build-id=none"
  support.output({ "cc", "-nostdlib", "-static", flags, "-o", path, ... })
  return support.read(path)
end

local function program_with_inlined_calls(version)
  local source = support.scratch() .. "/seed.c"
  support.write(source, INLINED_CALLS)
  return program("-O1", "-gdwarf-" .. version, "-fdebug-prefix-map=" .. support.scratch() .. "=.", source)
end

-- What the shell commands make of seed.c, in the file "seed".
local function built(commands)
  local directory = support.scratch()
  support.write(directory .. "/seed.c", INLINED_CALLS)
  support.output({ "sh", "-ec", commands, cwd = directory })
  return support.read(directory .. "/seed")
end

local function dwarf_package(version)
  return built(("clang -O1 -gdwarf-%d -gsplit-dwarf -c seed.c; llvm-dwp seed.dwo -o seed"):format(version))
end

-- The variables give the program enough DWARF to be cached.
local function cache_entry()
  local script = 'local s = kperf.symbols("program") s:resolve(s:address("_start"))'
  return built(table.concat({
    "seq -f 'int v%.0f;' 16000 >filler.c",
    "cc -O1 -g -nostdlib -Wl,--build-id seed.c filler.c -o program",
    ("XDG_CACHE_HOME=$PWD KPERF_CACHE_MB=1 %s -e '%s'"):format(support.binary, script),
    "cp kperf-lua/symbols/* seed",
  }, "; "))
end

local function library(hash_style)
  local flags = "-Wl,-n,-z,norelro,-z,max-page-size=16,--hash-style=" .. hash_style
  return built("cc -nostdlib -shared -fPIC -s seed.c -o seed " .. flags)
end

local function make_machine()
  local machine = machines.intel(0x55)
  machine.pmus.uncore_imc_0, machine.pmus.uncore_imc_1 = machines.intel_pmu(12), machines.intel_pmu(13)
  machine.files["sys/kernel/tracing/events/sched/sched_switch/id"] = "300"
  support.output({ "cp", "-rT", machines.build(machine), corpus .. "/machine" })
end

local file, pipe, packed = sample_files()
local samples, operations = load(file, "sample"), load(spe_file(), "spe")
local traced = samples:with("event", function()
  return "sched:sched_switch"
end)
traced = traced:with("prev_comm", function(row)
  return row.comm
end)
local elf = program(support.root .. "/tests/fuzz/seed.S")
math.randomseed(1)

write("perfdata", { file, pipe, packed, spe_file(), written(operations), written(traced) })
write("spe", { spe_buffer(2), spe_buffer(16) })
write("db", { database(samples), database(operations), database(storage.random_table(8)) })
write("jit", { jitdump(), "1000 10 first\n0x2000 0x10  two words\r\n\n1008 4 later\n" })
write("java_streams", { "\17\0\0\1\5\1\2\3", "\21\255\1\23\33\255\200\9\4\0" })
write("python_lines", { "\9\0\1\4\2\6\255", "\10\4\1\2\128\6\255", "\11\128\0\216\4\9\232\67\1\248" })
write("luajit", { lua_prototype() })
write("tracepoint", { FORMAT })
write("cfi", { elf })
write("dwarf", { program_with_inlined_calls(4), program_with_inlined_calls(5) })
write("cache", { cache_entry() })
write("dwp", { dwarf_package(4), dwarf_package(5) })
write("dynamic", { library("gnu"), library("sysv") })
write("pclntab", { elf })
write("event", {
  "cycles:upp",
  " L1-dcache-load-misses:k",
  "r1a8",
  "cpu/event=0x3c,umask=1,inv,name='a,b',period=1000/u",
  "cpu/mem-loads,ldlat=30/P",
  "uncore_imc/config=0x304/",
  "mem:0x1000/8:rw",
  "sched:sched_switch",
  "INST_RETIRED.ANY_P",
})
make_machine()
support.remove_scratch()
