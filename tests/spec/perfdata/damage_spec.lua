local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local sample, raw, u64 = perfdata.sample, perfdata.raw, perfdata.u64

local RECORDS = { perfdata.comm(1, "cut"), sample(2, 1), sample(3, 1), perfdata.ROUND, sample(4, 1) }
local COUNT = "print(#kperf.sample():collect())"

-- Runs a script in a host of its own, which has given no warning yet.
local function run(script, ...)
  local result = support.kperf({ support.write(support.scratch() .. "/run.lua", script), ... })
  assert.equal(0, result.status, result.stderr)
  return result
end

describe("a damaged perf.data", function()
  it("that is cut anywhere gives the rows that it has, with a warning", function()
    local whole = perfdata.file({ {} }, RECORDS, { [3] = perfdata.text("host") })
    local directory, expected = support.scratch(), {}
    for size = 1, #whole - 1 do
      local start = whole:sub(1, size)
      support.write(("%s/%d.data"):format(directory, size), start)
      expected[size] = 0
      for time = 2, 4 do
        expected[size] = expected[size] + (start:find(sample(time, 1), 1, true) and 1 or 0)
      end
    end
    local result = run(
      [[local kperf, directory, count = require("kperf"), ...
      for size = 1, count do
        local recording = kperf.open(("%s/%d.data"):format(directory, size))
        io.write(#recording:table("sample"), " ")
        recording:close()
      end]],
      directory,
      tostring(#whole - 1)
    )
    assert.equal(table.concat(expected, " ") .. " ", result.stdout)
    assert.equal(#whole - 1, select(2, result.stderr:gsub("is truncated", "")))
  end)

  it("in pipe form is warned of only if it ends inside a record", function()
    local whole = perfdata.pipe({ {} }, RECORDS)
    assert.same(
      { status = 0, stdout = "3\n", stderr = "" },
      support.kperf({ "-e", COUNT, "-i", perfdata.saved(whole) })
    )
    local cut = support.kperf({ "-e", COUNT, "-i", perfdata.saved(whole:sub(1, -2)) })
    assert.equal("2\n", cut.stdout)
    assert.matches("cut short at offset " .. #whole - 1, cut.stderr)
  end)

  it("that a killed perf left gives the rows that it has, with a warning", function()
    support.need("perf")
    local path = support.scratch() .. "/killed.data"
    local perf = support.spawn({
      "perf",
      "record",
      "--no-bpf-event",
      "-N",
      "-m",
      "2",
      "-e",
      "cpu-clock",
      "-c",
      "200000",
      "-o",
      path,
      "--",
      support.workload("shares"),
      "60000",
    })
    support.wait_until(function()
      return support.exists(path) and #support.read(path) > 40000
    end)
    perf:kill("KILL")
    perf:close()
    local result =
      support.kperf({ "-i", path, "-e", "print(kperf.sample():collect():top('module', 1)[1].module)" })
    assert.same({ 0, "shares\n" }, { result.status, result.stdout })
    assert.matches("its header has no size", result.stderr)
  end)

  it("is otherwise a format error with the offset", function()
    local start = 104 + 8 + 128
    local function refuses(bytes, text)
      support.raises("format", text, perfdata.load, perfdata.saved(bytes))
    end
    local function with_second(record)
      return perfdata.file({ {} }, { sample(1, 1), record, sample(2, 1) })
    end
    local at = ("at offset %d: "):format(start + 32)
    refuses(with_second(u64(9)), at .. "a record is shorter than its header")
    refuses(with_second(raw(9, 2, u64(1))), at .. "a sample is too short")
    refuses(with_second(raw(1, 2, u64(1))), at .. "a record of type 1 is too short")
    refuses(with_second(raw(81, 0, "not zstd")), at .. "a compressed record cannot be unpacked")
    refuses(with_second(raw(83, 0, u64(99))), at .. "a compressed record is shorter")
    refuses(with_second(raw(71, 0, u64(-1, 0, 0, 0, 0))), at .. "a record runs past the end")
    refuses(with_second(raw(9, 2, ("x"):rep(99)):sub(1, 16)), at .. "a record runs past the end")
    local whole = perfdata.file({ {} }, RECORDS)
    refuses(whole:sub(1, 16) .. u64(3) .. whole:sub(25), "at offset 16: an event cannot take 3 bytes")
    refuses(whole:sub(1, 24) .. u64(1e9) .. whole:sub(33), "at offset 24: the events lie outside")
    refuses("2ELIFREP" .. whole:sub(9), "at offset 0: it was recorded on a big-endian machine")
    refuses("\31\139\8", "zcat")
    refuses("time,ip\n1,2\n", "at offset 0: it is no recording")
    refuses("", "at offset 0: it is empty")
    support.raises("format", 'no file "data"', kperf.open, support.scratch())
    support.raises("not_found", "absent.data", kperf.open, support.scratch() .. "/absent.data")
  end)

  it("cannot unpack to more than a limit", function()
    -- Blocks of zstd that each repeat one byte 128 Ki times: records of an unknown type.
    local blocks = "\40\181\47\253\0\88" .. ("\2\0\16\200"):rep(16000)
    local path = perfdata.saved(perfdata.file({ {} }, { raw(81, 0, blocks) }))
    support.raises("format", "grow beyond all measure", perfdata.load, path)
  end)

  it("gives rows or a format error, whichever bytes are wrong", function()
    local originals = {}
    for i, name in ipairs({
      "lpd-sleep.compressed2",
      "quipper-piped.header_features_aligned-6.12",
      "quipper-branch-4.14",
      "simpleperf-perf_with_add_counter",
      "simpleperf-perf_with_callchain_record",
    }) do
      originals[i] = support.data("perfdata/" .. name .. ".data")
    end
    local result = run(
      [[local kperf, directory, read, refused = require("kperf"), arg[1], 0, 0
      math.randomseed(1)
      for turn = 1, 500 do
        local file = io.open(arg[2 + turn % (#arg - 1)], "rb")
        local bytes = file:read("*a")
        file:close()
        for _ = 1, 8 do
          local at = math.random(math.random(#bytes))
          bytes = bytes:sub(1, at - 1) .. string.char(math.random(0, 255)) .. bytes:sub(at + 1)
        end
        file = io.open(directory .. "/wrong.data", "wb")
        file:write(bytes)
        file:close()
        local ok, err = pcall(function()
          local rows = kperf.open(directory .. "/wrong.data"):table("sample")
          rows:top("module", 1)
          rows:save(directory .. "/copy.data")
        end)
        assert(ok or err.code == "format", err)
        read, refused = read + (ok and 1 or 0), refused + (ok and 0 or 1)
        collectgarbage()
      end
      print(read > 50, refused > 50)]],
      support.scratch(),
      unpack(originals)
    )
    assert.equal("true\ttrue\n", result.stdout)
  end)
end)
