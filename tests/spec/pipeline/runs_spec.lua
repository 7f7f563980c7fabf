local kperf = require("kperf")
local support = require("support")

describe("a file that a run is writing", function()
  it("is refused to another in every format, until that run ends", function()
    local directory, paths, command = support.scratch(), {}, { support.binary, "profile" }
    local rows =
      kperf.sample({ target = kperf.launch({ "true" }), event = "page-faults", period = 1 }):collect()
    for _, extension in ipairs({
      ".csv",
      ".json",
      ".folded",
      ".svg",
      ".html",
      ".pb.gz",
      ".pftrace",
      ".db",
      ".data",
    }) do
      table.insert(paths, directory .. "/run" .. extension)
      table.insert(command, "--output=" .. paths[#paths])
    end
    local first =
      support.spawn(support.prefixed(command, { "--", "sh", "-c", "echo started; exec sleep 600" }))
    finally(function()
      first:close()
    end)
    first:expect("started")
    for _, path in ipairs(paths) do
      support.raises("usage", "another run is writing it", rows.save, rows, (path:gsub("/run", "/./run")))
    end
    local second = support.kperf({ "profile", "-o", directory .. "/run.db", "--", "true" })
    assert.matches("another run is writing it", second.stderr)
    rows:save(directory .. "/other.db")

    first:kill("sigkill")
    first:finish()
    for _, path in ipairs(paths) do
      rows:save(path)
    end
  end)
end)

describe("an older file where rows are to be streamed", function()
  for _, extension in ipairs({ ".db", ".data" }) do
    it("outlasts a run that fails to start, as " .. extension, function()
      local directory = support.scratch()
      local path = support.write(directory .. "/run" .. extension, "older")
      local broken = support.write(directory .. "/broken", "#!/nonexistent/interpreter\n")
      assert(kperf.uv.fs_chmod(broken, tonumber("755", 8)))
      local script = "kperf.sample():record(...); kperf.sample({ event = 'misspelt' })"
      for _, words in ipairs({
        { "profile", "-o", path, "--", broken },
        { "profile", "-o", path, "--", directory .. "/absent" },
        { "-e", script, path, "--", "true" },
      }) do
        assert.is_true(support.kperf(words).status > 0)
        assert.equal("older", support.read(path))
      end
      assert.equal(
        0,
        support.kperf({ "profile", "-e", "faults", "-c", "1", "-o", path, "--", "true" }).status
      )
      assert.is_true(#kperf.open(path):table() > 0)
    end)
  end

  it("is kept from other saves meanwhile", function()
    local path, rows = support.write(support.scratch() .. "/run.db", "older"), kperf.table({ { n = 1 } })
    local source = kperf.count({ target = kperf.launch({ "true" }), events = { "faults" } }):record(path)
    support.raises("usage", "being recorded", rows.save, rows, path)
    source:collect()
    assert.same({ "count" }, kperf.open(path):names())
  end)
end)

describe("-d", function()
  it("excludes the time that sources take to open", function()
    local script = [[
      local slow = kperf.register_source("slow", { columns = {}, open = function() kperf.uv.sleep(300) end })
      local source, opened = slow(), kperf.now()
      source:collect()
      print(kperf.now() - opened)]]
    assert.is_true(tonumber(support.output({ support.binary, "-e", script, "-d", "200ms" })) > 100e6)
  end)
end)

describe("the warning of lost samples", function()
  -- The host is stopped while its target makes more samples than the ring holds.
  local function warning(keep)
    local script = [[
      local commands = "kill -STOP $0; for i in `seq 30`; do ls; done; kill -CONT $0; sleep 0.3; ls"
      local target = kperf.launch({ "sh", "-c", commands, tostring(kperf.uv.os_getpid()), stdout = false })
      local source = kperf.sample({ target = target, event = "page-faults", period = 1, ring = "4KiB", keep = ... })
      source:collect()
      print(source:stats().lost, source:stats().lost + source:stats().rows)]]
    local result = support.kperf({ "-e", script, keep })
    return result.stderr, result.stdout:match("(%d+)\t(%d+)")
  end

  it("has the final totals", function()
    local said, lost, all = warning()
    assert.matches(("sample: lost %s of %s samples\n"):format(lost, all), said)
  end)

  it("claims no share in a flight recorder, which counts only the rows that were read", function()
    local said, lost = warning("1s")
    assert.matches(("sample: lost %s samples\n"):format(lost), said)
  end)
end)
