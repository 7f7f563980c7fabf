-- Records, joined strings, loops, bytes and addresses, where the generated functions do not reach.
local bpf = require("kperf.bpf")
local compiling = require("support.compiling")
local decode = require("kperf.internal.bpf.compiler.decode")
local ffi = require("ffi")
local kperf = require("kperf")
local support = require("support")

local function address(value)
  return ffi.cast("uint64_t", ffi.cast("const void *", value))
end

it("bytecode of another version or with unknown flags is refused", function()
  local dump = string.dump(address)
  assert.equal(1, decode.dump(dump).parameters)
  support.raises("unsupported", "version 3", decode.dump, "\27LJ\3" .. dump:sub(5))
  support.raises("unsupported", "flags 0x28", decode.dump, "\27LJ\2\40" .. dump:sub(6))
end)

describe("in a probe #guest", function()
  local out, faults

  local function result(fn, ...)
    local program = compiling.compile(fn)
    compiling.run(program, ...)
    faults = program:faults()
    program:close()
    return out:take(1)
  end

  support.skip_rest_unless(support.is_root, "BPF needs root")
  before_each(function()
    out = bpf.map({ "key" })
  end)
  after_each(function()
    out:close()
  end)

  it("a loop has 256 turns, and a longer one is counted", function()
    local counts = bpf.map({ "i" })
    local function probe(e)
      local sum = 0
      for i = 1, tonumber(e.arg1) do
        counts:set(i % 2, (counts:get(i % 2) or 0) + 1)
        sum = i % 3 == 0 and sum or sum + i
      end
      out:set(1, sum)
    end
    assert.same({ 21931, 0, 128 }, { result(probe, 256), faults.long_loops, counts:get(1) })
    assert.same({ [2] = 1 }, { result(probe, 257), faults.long_loops })
  end)

  it("a string grows in a loop, up to a limit at which it is cut and counted", function()
    local function probe(e)
      local list, n = "", tonumber(e.arg1)
      while n > 0 do
        list, n = list .. n .. "-th item,", n - 1
      end
      out:set(1, list)
    end
    assert.same({ "2-th item,1-th item,", 0 }, { result(probe, 2), faults.cut_strings })
    assert.equal(1024, #result(probe, 99))
    assert.is_true(faults.cut_strings > 0)
  end)

  it("the extremes of 64 bits are written out", function()
    local function probe(e)
      out:set(1, bpf.cast("long", e.arg1) .. " " .. e.arg1 - 1 + e.arg1 .. (" %x %d"):format(e.arg1, e.arg2))
    end
    assert.equal(
      "-9223372036854775808 18446744073709551615 8000000000000000 0",
      result(probe, ffi.new("uint64_t", 2 ^ 62) * 2, 0)
    )
  end)

  it("a record goes between the script and the kernel, with its addresses and bytes", function()
    local v6, packet = ffi.new("uint8_t[16]", { 0x20, 1, 0x0d, 0xb8 }), "\1\0\255\0"
    local function probe(e)
      local raw = bpf.bytes(e.arg2, e.arg3)
      local record = { v4 = bpf.ip(0x0201a8c0), v6 = bpf.ip(bpf.bytes(e.arg1, 16)), raw = raw }
      record.sum = #raw * 1000 + (raw:byte(3) or 0) + (raw == "\1\0\255" and 10000 or 0)
      out:set(1, record)
      out:set(2, record)
    end
    local expected = { v4 = "192.168.1.2", v6 = "2001:db8::", raw = "\1\0\255", sum = 13255 }
    assert.same(expected, result(probe, address(v6), address(packet), 3))
    local row = out:read()[1]
    assert.same(expected, { v4 = row.v4, v6 = row.v6, raw = row.raw, sum = row.sum })
    out:set(5, expected)
    assert.same(expected, out:get(5))
    support.raises("usage", '"sum"', out.set, out, 5, { v4 = "::1", v6 = "::1", raw = "" })
  end)

  it("the bit operators of newer LuaJITs are the functions of `bit`", function()
    for op, expected in pairs({ BAND = 8, BOR = -1, BXOR = -9, BSHL = -1536, BSHR = 8388607, BSAR = -1 }) do
      local fn = assert(
        loadstring(
          "local out = ... return function(e) out:set(1, (tonumber(e.arg1) - 3) ^ tonumber(e.arg2)) end"
        )
      )(out)
      for _, instruction in ipairs(decode.prototype(fn).code) do
        instruction.op = instruction.op == "POW" and op or instruction.op
      end
      assert.equal(expected, result(fn, 0, op:find("^BS") and 9 or 10), op)
    end
  end)

  it("a command line is one string, and identifiers print as such", function()
    local target = kperf.launch({ "sh", "-c", 'exec true a "" "b c" $0', ("x"):rep(2000) })
    local rows = bpf.stream({ "args", "owner" }, { target = target })
    bpf.on("tracepoint:syscalls:sys_enter_execve", function(e)
      rows:emit(bpf.argv(e.argv), bpf.pid())
    end, { target = target })
    bpf.on("rawtp:sched_process_exec", function(e)
      rows:emit(bpf.argv(), bpf.pid(e.arg1))
    end, { target = target })
    local all, line = rows:collect(), ("true a  b c " .. ("x"):rep(2000)):sub(1, 1024)
    assert.same({ line, line:sub(1, -4) .. "..." }, { all[#all - 1].args, all[#all].args })
    assert.matches(("\n *%d\n"):format(target.pid), all:select({ "owner" }):format())
    result(function(e)
      out:set(2, { pointer = e.arg1, port = bpf.ntohs(e.arg2) })
    end, 0x55eac9a1b2c0, 0x901f)
    assert.matches("0x55eac9a1b2c0 +8080\n", out:peek():format())
  end)
end)
