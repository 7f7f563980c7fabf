-- What the generated functions leave out: large probes, aggregations, constants and the listing.
local bpf = require("kperf.bpf")
local compiling = require("support.compiling")
local ffi = require("ffi")
local kperf = require("kperf")
local support = require("support")

describe("a compiled probe", function()
  local out, program

  -- What `fn` leaves in `out` under the key 1.
  local function result(fn, ...)
    program = compiling.compile(fn)
    compiling.run(program, ...)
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

  it("reads its upvalues once, and works out what is constant", function()
    local settings = { limit = "2ms", scales = { ms = 1e6, us = 1e3 }, unit = "u" }
    program = compiling.compile(function(e)
      local sum = 0
      for _, scale in pairs(settings.scales) do
        sum = sum + scale
      end
      local limit = kperf.ns(settings.limit) / settings.scales[settings.unit .. "s"]
      out:set(1, sum + limit + 2 ^ 4 * math.sqrt(4) + tonumber(e.arg1) + #("%03d"):format(7))
    end)
    settings.limit = "1s"
    compiling.run(program, 100)
    program:close()
    assert.equal(1001000 + 2000 + 32 + 100 + 3, out:take(1))
  end)

  it("is the same after the JIT has compiled its function", function()
    local function sum(x)
      for i = 1, 10 do
        x = x + i
      end
      return x
    end
    for i = 1, 1000 do
      sum(i)
    end
    local function probe(e)
      out:set(1, sum(tonumber(e.arg1)))
    end
    assert.equal(60, result(probe, 5))
  end)

  it("has whole numbers of 64 bits", function()
    local function probe(e)
      local large = tonumber(e.arg1) * 2 ^ 31 + 1
      out:set(1, math.floor(-large / 10) % 1000 + bpf.cast("long", e.arg2 + -3) * 1000)
    end
    -- 2^62 + 1 is 4611686018427387905.
    assert.equal(-791 % 1000 - 2000, result(probe, 2 ^ 31, 1))
  end)

  it("passes the verifier with many branches in a loop #guest", function()
    local function probe(e)
      local reversed = 0
      for i = 0, 39 do
        reversed = bit.band(bit.rshift(e.arg1, i), 1) == 1 and reversed * 2 + 1 or reversed * 2
      end
      if reversed > 5 then
        out:set(1, reversed)
      end
    end
    assert.equal(2 ^ 39 + 2 ^ 37, result(probe, 5))
  end)

  it("finds any key of a large table", function()
    local names = {}
    for number = 1, 450 do
      names[number * 3] = "name number " .. number
    end
    program = compiling.compile(function(e)
      out:set(1, names[tonumber(e.arg1)] or "none")
    end)
    for key = 0, 1352 do
      compiling.run(program, key)
      assert.equal(names[key] or "none", out:take(1))
    end
    program:close()
  end)

  it("keeps apart more strings than its stack has room for #guest", function()
    local texts = { ("a"):rep(200), ("b"):rep(256), "c" }
    local function probe(e)
      local first, second, third = bpf.ustr(e.arg1), bpf.ustr(e.arg2), bpf.ustr(e.arg3)
      local longer = #first > #second and first or second
      out:set(2, third)
      out:set(3, first)
      out:set(1, longer)
    end
    local function address(nth)
      return ffi.cast("uint64_t", ffi.cast("const char *", texts[nth]))
    end
    assert.equal(texts[2], result(probe, address(1), address(2), address(3)))
    assert.same({ texts[3], texts[1] }, { out:take(2), out:take(3) })
  end)

  it("puts every value in its histogram bucket #guest", function()
    local hist = bpf.hist({ "value" }, { target = kperf.target({ self = true }) })
    program = compiling.compile(function(e)
      hist:add(bpf.cast("long", e.arg1), bpf.cast("long", e.arg1))
    end)
    local starts = {}
    local function add(value, start)
      starts[value] = start
      compiling.run(program, ffi.cast("uint64_t", ffi.cast("int64_t", value)))
    end
    for value = 0, 15 do
      add(value, value)
    end
    for power = 4, 52 do
      local step = 2 ^ (power - 3)
      add(8 * step, 8 * step)
      add(12 * step - 1, 11 * step)
      add(16 * step - 1, 15 * step)
      add(1 - 10 * step, -9 * step)
    end
    program:close()
    local rows = hist:read()
    hist:close()
    assert.equal(16 + 4 * 49, #rows)
    for row in rows:rows() do
      assert.same({ 1, row.value, row.value, row.value }, { row.count, row.sum, row.min, row.max })
      assert.equal(("%.0f:1"):format(starts[row.value]), row.buckets)
    end
  end)

  it("abandons a firing that divides by zero, and tells where", function()
    local line = debug.getinfo(1, "l").currentline
    local function probe(e)
      out:set(1, 1)
      out:set(1, 7 % tonumber(e.arg1))
    end
    assert.equal(1, result(probe, 0))
    assert.equal(1, program:faults().zero_divisions)
    assert.matches("programs_spec.lua:" .. line + 3 .. "$", program:faults().where.zero_divisions)
  end)

  it("shows its instructions under their lines", function()
    result(function(e)
      local shifted = e.arg2 * 12345
      out:set(1, shifted)
    end)
    local listing = program:explain()
    local line = "programs_spec.lua:%d+: local shifted = e.arg2 %* 12345\n"
    assert.matches(line .. " +%d+  r%d = %*%(u64 %*%)%(r%d %+8%)\n +%d+  r%d %*= 12345\n", listing)
    assert.matches("out:set%(1, shifted%)\n.*  call map_update_elem\n", listing)
  end)
end)
