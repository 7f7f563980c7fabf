-- The systemd unit: that it is well formed, and that its capabilities are enough and all needed.
local ffi = require("ffi")
local kperf = require("kperf")
local serving = require("support.serving")
local support = require("support")
local uv = require("luv")

ffi.cdef([[
  void *gzopen(const char *path, const char *mode);
  int gzread(void *file, void *bytes, unsigned size);
  int gzclose(void *file);
  int socket(int domain, int type, int protocol);
  int ioctl(int fd, unsigned long request, ...);
]])

-- The guest boots with it down.
local function start_loopback()
  local AF_INET, SOCK_DGRAM, SIOCSIFFLAGS, IFF_UP = 2, 2, 0x8914, 1
  local fd = ffi.C.socket(AF_INET, SOCK_DGRAM, 0)
  local request = ffi.new("struct { char name[16]; short flags; char rest[22]; }", "lo", IFF_UP)
  assert(ffi.C.ioctl(fd, SIOCSIFFLAGS, request) == 0)
  uv.fs_close(fd)
end

local function gunzipped(packed)
  local zlib, bytes = ffi.load("libz.so.1"), ffi.new("char[?]", 2 ^ 20)
  local file = zlib.gzopen(support.write(support.scratch() .. "/a.gz", packed), "r")
  local size = zlib.gzread(file, bytes, 2 ^ 20)
  zlib.gzclose(file)
  return ffi.string(bytes, size)
end

describe("the systemd unit", function()
  local unit = support.read(support.root .. "/packaging/kperf-lua-serve.service.in")

  it("passes systemd's own check", function()
    support.need("systemd-analyze")
    local runnable = unit:gsub("\nExecStart=%S+", "\nExecStart=" .. support.public(support.binary))
    local path = support.write(support.scratch() .. "/kperf-lua-serve.service", runnable)
    assert.same({ status = 0, stdout = "", stderr = "" }, support.run({ "systemd-analyze", "verify", path }))
    assert.equal(unit:match("\nAmbientCapabilities=(.-)\n"), unit:match("\nCapabilityBoundingSet=(.-)\n"))
  end)

  -- Its command as a user who has only these capabilities.
  local function start(capabilities)
    local list = table.concat(capabilities, ","):gsub("CAP_", "+"):lower()
    local command = { "setpriv", "--reuid=61000", "--regid=61000", "--clear-groups", "--no-new-privs" }
    command = support.prefixed(
      command,
      { "--inh-caps=" .. list, "--ambient-caps=" .. list, support.public(support.binary) }
    )
    for word in unit:match("\nExecStart=%S+ (.-) %$OPTIONS"):gmatch("%S+") do
      table.insert(command, word)
    end
    return support.spawn(support.prefixed(command, { "--port", "0", "--hz", "999" }))
  end

  -- What it gets of counters, of a private program's names and of the kernel's.
  local function abilities(capabilities, busy)
    local tool = start(capabilities)
    local port = support.wait_until(function()
      return tool:stdout():match(":(%d+)\n") or tool:stderr():find("kperf%-lua: [^w]") and "none"
    end)
    local server, found = { port = tonumber(port) }, {}
    if server.port then
      found.counters = serving.scrape(server).kperf_task_clock_seconds_total > 0 or nil
      local client = serving.connect(server, serving.request("/debug/pprof/profile?seconds=0.1"))
      -- Emulation is slow, so the program runs only for a part of the profile.
      kperf.sleep("50ms")
      busy:kill("CONT")
      kperf.sleep("20ms")
      busy:kill("STOP")
      local _, body = client:response()
      local names = gunzipped(body)
      found.program, found.kernel = names:find("sixty") and true, names:find("do_idle") and true
    end
    tool:kill("TERM")
    tool:finish()
    return found
  end

  it("has the capabilities that serving needs, and no more #guest", function()
    support.need_guest("profiling the whole machine")
    start_loopback()
    local directory = support.scratch()
    assert(uv.fs_copyfile(support.workload("shares"), directory .. "/shares"))
    assert(uv.fs_chmod(directory .. "/shares", tonumber("700", 8)))
    local busy = kperf.launch({ directory .. "/shares", "600000", stdout = false }):start()
    kperf.sleep("5ms")
    busy:kill("STOP")
    finally(function()
      busy:close()
    end)
    local all = {}
    for capability in unit:match("\nAmbientCapabilities=(.-)\n"):gmatch("%S+") do
      table.insert(all, capability)
    end
    local whole = { counters = true, program = true, kernel = true }
    assert.same(whole, abilities(all, busy))
    -- Debian's kernels have this further level, which wants CAP_SYS_ADMIN.
    support.with_sysctl("kernel.perf_event_paranoid", 3, function()
      assert.same({}, abilities(all, busy))
    end)
    for i, capability in ipairs(all) do
      local others = { unpack(all) }
      table.remove(others, i)
      assert.are_not.same(whole, abilities(others, busy), capability .. " is not needed")
    end
  end)
end)
