local ffi = require("ffi")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")
local uv = require("luv")

-- The address of the first line of /proc/kallsyms that ends as `pattern` does, and its name.
local function listed(pattern)
  local line = support.run({ "grep", "-m1", "-E", pattern, "/proc/kallsyms" }).stdout
  local address, name = line:match("^(%x+) %a (%S+)")
  support.skip_unless(tonumber(address or "0", 16) > 0, "/proc/kallsyms does not show " .. pattern)
  return "0x" .. address, name
end

local function kernel_frame(address)
  return kperf.symbols({ pid = uv.os_getpid() }):resolve(address)[1]
end

describe("kernel names", function()
  it("are those of /proc/kallsyms #guest", function()
    local frame = kernel_frame((listed(" T vfs_read$")))
    assert.same({ "vfs_read", "[kernel]", true }, { frame.func, frame.module, frame.kernel })
    assert.is_nil(kernel_frame("0x8000000000000000"))
  end)

  it("change at the next symbol, when addresses come in order", function()
    local start = listed(" T vfs_read$")
    local lines = support.output({ "grep", "-m1", "-A9", " T vfs_read$", "/proc/kallsyms" })
    local symbols, after = kperf.symbols({ pid = uv.os_getpid() }), nil
    for address in lines:gmatch("(%x+) %a ") do
      after = after or "0x" .. address ~= start and address or nil
    end
    after = ffi.new("uint64_t", tonumber(after:sub(1, 8), 16)) * 2 ^ 32 + tonumber(after:sub(9), 16)
    assert.equal("vfs_read", symbols:func(start))
    assert.equal("vfs_read", symbols:func(after - 1))
    assert.not_equal("vfs_read", symbols:func(after))
  end)

  it("do not run on past the last function", function()
    assert.is_nil(kernel_frame("0xfffffffffffffff0"))
  end)

  it("cover modules #guest", function()
    support.need_guest("loading a kernel module")
    require("support.kernel").load("loop")
    local address, name = listed(" t lo_ioctl\t\\[loop\\]$")
    local frame = kernel_frame(address)
    assert.same({ name, "[loop]" }, { frame.func, frame.module })
  end)

  -- The samples of a BPF program, and the process that keeps it loaded.
  local function sample_program(name)
    support.skip_unless(support.is_root, "not run as root")
    local directory = support.scratch()
    local process = kperf.launch({ support.workload("bpf_spin"), name, stdout = directory .. "/said" })
    local source = kperf.sample({ target = process, event = "cpu-clock", stack = "fp" })
    local said = support.wait_until(function()
      return support.read(directory .. "/said"):match("%a+")
    end, "the program to run")
    source:stop()
    if said ~= "done" then
      process:close()
    end
    support.skip_unless(said == "done", "this kernel refuses the program")
    return source:collect(), process
  end

  it("cover BPF programs", function()
    local rows, process = sample_program("spinner")
    finally(function()
      process:close()
    end)
    local _, name = listed("_spinner\t\\[bpf\\]$")
    assert.equal(name, rows:top("func", 1)[1].func)
    assert.equal("[bpf]", rows:top("module", 1)[1].module)
  end)

  it("stay with a BPF program when another takes its place", function()
    local earlier, process = sample_program("earlier")
    process:close()
    support.wait_until(function()
      return not support.read("/proc/kallsyms"):find("_earlier\t")
    end, "the program to be unloaded")
    local later
    later, process = sample_program("later")
    finally(function()
      process:close()
    end)
    for name, rows in pairs({ earlier = earlier, later = later }) do
      assert.matches("_" .. name .. "$", rows:top("func", 1)[1].func)
      assert.matches("_" .. name .. "$", rows:select("stack"):top("func", 1)[1].func)
      assert.matches(
        "_" .. name .. "$",
        kperf.open(storage.saved(rows, "a.data")):table("sample"):top("func", 1)[1].func
      )
    end
  end)

  it("are missed with a note under kptr_restrict #guest", function()
    support.need_guest("changing kernel.kptr_restrict")
    local code = ("print(kperf.symbols({ pid = kperf.uv.os_getpid() }):func(%q))"):format(
      (listed(" T vfs_read$"))
    )
    support.with_sysctl("kernel.kptr_restrict", 2, function()
      local result = support.kperf({ "-e", code })
      assert.equal("nil\n", result.stdout)
      assert.matches("kptr_restrict is 2", result.stderr)
    end)
  end)
end)
