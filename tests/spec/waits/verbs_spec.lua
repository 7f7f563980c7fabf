local disks = require("support.disk")
local kperf = require("kperf")
local support = require("support")
local waits = require("support.waits")

local REQUESTS = support.workload("requests")

describe("the sources of waits", function()
  it("can be a trigger's watch and its record", function()
    local spans, process = waits.start(
      "spans",
      { call = "handle", min_dur = "39ms" },
      { REQUESTS, "sleep", "300" }
    )
    local naps = 0
    kperf
      .trigger({
        watch = spans,
        when = function(row)
          return row.dur >= 40e6
        end,
        record = kperf.trace.offcpu({ target = process, stack = true, keep = "1s" }),
        run = function(hit)
          naps = math.max(naps, #waits.under(hit.table:where({ state = "sleeping" }), "back_off"))
        end,
      })
      :wait()
    assert.is_true(naps >= 1)
  end)

  it("make no rows while paused", function()
    for kind, options in pairs({ offcpu = {}, spans = { call = "handle" } }) do
      options.paused = true
      local rows, stats = waits.trace(kind, options, { REQUESTS, "sleep", "100" })
      assert.same({ 0, 0 }, { #rows, stats.lost })
    end
  end)

  it("give block requests to a .db's view", function()
    local disk = disks.loop():mount()
    finally(function()
      disk:close()
    end)
    local path, db = disk.directory .. "/file", support.scratch() .. "/block.db"
    waits
      .trace("block", { stack = true }, { support.workload("disk_io"), "direct-write", path, "8192", "3" })
      :save(db)
    local query = [[SELECT count(*), sum(size), name, data FROM bio_latency_sample
      JOIN process USING (ipid) JOIN data_dict ON data_dict.id = path_id WHERE type = 2]]
    assert.equal("3|24576|disk_io|" .. path .. "\n", support.output({ "sqlite3", db, query }))
  end)

  it("tell a user without privileges what is needed", function()
    local program = support.public(REQUESTS)
    for _, tool in ipairs({ { "slow", "handle" }, { "profile", "--wall" } }) do
      local result =
        support.run(support.unprivileged({ support.public(support.binary), tool[1], tool[2], "--", program }))
      assert.matches("run as root", result.stderr)
    end
  end)
end)
