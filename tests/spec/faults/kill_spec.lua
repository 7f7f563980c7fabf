-- kill -9 of the host: at seeded moments, and at each call that changes a file.
local kinds = require("support.kinds")
local kperf = require("kperf")
local leftovers = require("support.leftovers")
local storage = require("support.storage")
local support = require("support")

local BUSY = [[
  local directory, with_bpf = arg[1], arg[2] == "true"
  print("begun"); io.flush()
  local process = kperf.launch({ "sh", "-c", 'while "$0"; do sleep 0.01; done', arg[3], directory })
  local samples = kperf.sample({ target = process, event = "page-faults", period = 5, stack = true })
  samples:record(directory .. "/live.db"):record(directory .. "/live.data")
  if with_bpf then
    kperf.trace.spans({ target = process, call = arg[3] .. ":handle" }):record(directory .. "/live.db")
    kperf.trace.faults({ target = process })
  end
  print("open")
  for rows in samples:batches("20ms") do
    rows:save(("%s/saved%d.db"):format(directory, samples:stats().rows))
    print(samples:stats().rows > 0 and "sampled" or "")
  end]]

local function processes_naming(text)
  local found = {}
  for _, pid in ipairs(support.list("/proc")) do
    local ok, line = pcall(support.read, ("/proc/%d/cmdline"):format(tonumber(pid) or 0))
    table.insert(found, ok and line and line:find(text, 1, true) and pid or nil)
  end
  return found
end

local function assert_readable(path)
  local recording = kperf.open(path)
  for _, name in ipairs(recording:names()) do
    recording:table(name)
  end
  recording:close()
  if path:find("%.db$") then
    assert.same({ { integrity_check = "ok" } }, storage.sqlite(path, "PRAGMA integrity_check"))
  end
end

-- Kills a busy host `delay` nanoseconds after it prints `word`. Gives how many BPF objects it had.
local function kill_after(word, delay)
  local directory = support.scratch()
  local host =
    support.spawn({ support.binary, "-e", BUSY, directory, tostring(support.is_root), kinds.WORKLOAD })
  host:expect(word)
  kperf.sleep(("%dns"):format(delay))
  host:kill("STOP")
  local held = leftovers.bpf_objects_of(host.pid)
  host:kill("KILL")
  assert.equal(128 + 9, host:finish().status, host:stderr())

  support.wait_until(function()
    return #processes_naming(directory) == 0
  end, "the workload to end")
  support.wait_until(function()
    for object in pairs(leftovers.bpf_objects()) do
      if held[object] then
        return false
      end
    end
    return true
  end, "the kernel to free the host's BPF objects")
  host:close()
  for _, name in ipairs(support.list(directory)) do
    assert.matches("^%a+%d*%.d", name)
    if name:find("^live%.%a+$") then
      assert_readable(directory .. "/" .. name)
    end
  end
  return held
end

describe("kill -9", function()
  it("at any moment leaves readable files and no others, no workload, and no BPF object", function()
    math.randomseed(9)
    for _, word in ipairs({ "begun", "begun", "begun", "open", "open" }) do
      kill_after(word, math.random() ^ 2 * 2e8)
    end
    assert.equal(support.is_root, next(kill_after("sampled", 4e8)) ~= nil)
  end)

  it("leaves the kernel as it was #guest", function()
    support.need_guest("looking at all that the kernel has")
    local settings, objects = leftovers.settings(), leftovers.bpf_objects()
    kill_after("open", 0)
    support.wait_until(function()
      for object in pairs(leftovers.bpf_objects()) do
        if not objects[object] then
          return false
        end
      end
      return true
    end, "the kernel to free all new BPF objects")
    assert.equal(settings, leftovers.settings())
  end)

  describe("just before a call", function()
    local stored

    -- Runs `script` with `rows` and the `path` of an older file, and kills it before each
    -- `stride`th use of the call in turn, until it ends by itself. `inspect` is given what is left.
    local function at_each(call, stride, script, name, inspect)
      support.need("strace")
      if not stored then
        stored = support.scratch() .. "/stored.db"
        local target = kperf.launch({ kinds.WORKLOAD })
        kinds.named("samples").open(target):collect():head(10):save(stored)
      end
      script = "local rows, path = kperf.open(arg[1]):table(), arg[2];" .. script
      for nth = 1, math.huge, stride do
        local directory = support.scratch()
        local path = support.write(directory .. "/" .. name, "older")
        local killing = ("-einject=%s:signal=KILL:when=%d"):format(call, nth)
        local result = support.run({
          "strace",
          "-o/dev/null",
          "-e" .. call,
          killing,
          support.binary,
          "-e",
          script,
          stored,
          path,
          env = { LSAN_OPTIONS = "detect_leaks=0" },
        })
        if result.status == 0 then
          return assert.is_true(nth > 1)
        end
        assert.equal(128 + 9, result.status, result.stderr)
        inspect(path, support.list(directory), result.stdout)
      end
    end

    for ending, stride in pairs({ [".db"] = 9, [".data"] = 1 }) do
      it("leaves a recorded " .. ending .. " with the batches that were finished", function()
        local script = [[
          local stream = require("kperf.internal.export").stream(path)
          for _ = 1, 2 do stream:append("sample", rows, {}); io.write("+"); io.flush() end
          stream:close()]]
        at_each("pwrite64", stride, script, "a" .. ending, function(path, _, finished)
          if support.read(path) ~= "older" then
            local recording = kperf.open(path)
            local batches = recording:names()[1] and #recording:table() / 10 or 0
            recording:close()
            assert.is_true(batches == #finished or batches == #finished + 1)
            assert_readable(path)
          end
        end)
      end)
    end

    it("leaves the older file of a save, and no other", function()
      for _, ending in ipairs({ ".csv", ".html", ".db", ".data" }) do
        at_each("fdatasync", 1, "rows:save(path)", "a" .. ending, function(path, names)
          assert.same({ "older", { "a" .. ending } }, { support.read(path), names })
        end)
      end
    end)

    it("leaves a hidden file too, if that call was to replace the older one", function()
      at_each("renameat", 1, "rows:save(path)", "a.csv", function(path, names)
        assert.equal("older", support.read(path))
        assert.matches("^%.kperf%-%x+ a%.csv$", table.concat(names, " "))
      end)
    end)
  end)
end)
