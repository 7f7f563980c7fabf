local disks = require("support.disk")
local kperf = require("kperf")
local support = require("support")
local waits = require("support.waits")

local PROGRAM = support.workload("disk_io")
local MIB = 2 ^ 20

describe("block requests #guest", function()
  support.skip_rest_unless(require("support.kernel").is_at_least("5.19"), "block needs Linux 5.19")
  local disk

  before_each(function()
    disk = nil
  end)

  after_each(function()
    if disk then
      disk:close()
    end
  end)

  local function io_command(mode, path, bytes, count)
    return { PROGRAM, mode, path, ("%d"):format(bytes), tostring(count or 1) }
  end

  -- Loading the program is slow in the guest, so one source watches a shell that runs each command.
  local shell

  local function start_shell()
    local fifo = support.scratch() .. "/commands"
    support.output({ "mkfifo", fifo })
    shell = { input = assert(io.open(fifo, "r+")), runs = 0 }
    shell.source, shell.process, shell.printed = waits.start(
      "block",
      { stack = true },
      { "sh", stdin = fifo }
    )
  end

  teardown(function()
    if shell then
      shell.process:close()
      shell.input:close()
    end
  end)

  -- Gives the command's pid, once it has succeeded.
  local function run(command)
    if not shell then
      start_shell()
    end
    shell.runs = shell.runs + 1
    shell.input:write(
      ("'%s' & wait $!; echo run %d $! $?\n"):format(table.concat(command, "' '"), shell.runs)
    )
    shell.input:flush()
    local said = support.wait_until(function()
      return shell.printed():match(("run %d (%%d+ %%d+)\n"):format(shell.runs))
    end, command[1])
    return assert(tonumber(said:match("^(%d+) 0$")), "it failed")
  end

  local function taken()
    assert.equal(0, shell.source:stats().lost)
    return shell.source:read():where({ device = disk.name })
  end

  local function trace(command)
    if shell then
      shell.source:reset()
    end
    local pid = run(command)
    return taken(), pid
  end

  -- The reads and the writes that the device has completed, by the kernel's own count.
  local function completed()
    local reads, writes =
      support.read("/sys/block/" .. disk.name .. "/stat"):match("(%d+) +%d+ +%d+ +%d+ +(%d+)")
    return tonumber(reads), tonumber(writes)
  end

  local function with_queue_setting(name, value)
    local path = ("/sys/block/%s/queue/%s"):format(disk.name, name)
    local before = support.read(path)
    support.write(path, value)
    table.insert(
      disk.undo,
      1,
      { "sh", "-c", 'echo "$1" >"$0"', path, before:match("%[(.*)%]") or before:match("%S+") }
    )
  end

  it("of direct I/O have their file, caller, size and sector", function()
    disk = disks.loop():mount()
    local path = disk.directory .. "/direct"
    local rows, pid =
      trace(support.prefixed({ "ionice", "-c2", "-n3" }, io_command("direct-write-read", path, 8192, 10)))
    local sector = 8 * support.output({ "filefrag", "-e", path }):match("\n%s*0:%s*0%.%.%s*%d+:%s*(%d+)")
    for type, caller in pairs({ data_write = "write_blocks", data_read = "read_blocks" }) do
      local own = waits.under(waits.under(rows:where({ type = type, path = path }), caller), "main")
      assert.equal(10, #own)
      assert.equal(sector, own[1].block)
      for row in own:rows() do
        assert.same({ pid, "disk_io", 8192, 2 * 2 ^ 13 + 3 }, { row.pid, row.comm, row.size, row.tier })
        assert.same({ false, false }, { row.delayed, row.unfinished })
        assert.is_nil(row.errno)
        assert.equal(math.floor(row.dur / 2), row.dur_per_4k)
        assert.is_true(row.queued > 0)
      end
    end
  end)

  it("whose completion goes unreported are lost, and no stalls", function()
    disk = disks.loop()
    local native = require("kperf.native.ring")
    local open = native.tracer
    finally(function()
      native.tracer = open
    end)
    ---@diagnostic disable-next-line: duplicate-set-field
    function native.tracer(target, request, object)
      request.unwanted = { "on_complete" }
      return open(target, request, object)
    end
    local rows, stats = waits.trace("block", {}, io_command("direct-write", disk.device, 4096, 10))
    assert.equal(0, #rows:where({ unfinished = true }))
    assert.is_true(stats.lost >= 10)
  end)

  it("that are split are a row each", function()
    disk = disks.loop()
    with_queue_setting("max_sectors_kb", "64")
    local _, before = completed()
    local rows =
      trace(io_command("direct-write", disk.device, MIB)):where({ type = "data_write" }):sort("block")
    assert.equal(select(2, completed()) - before, #rows)
    assert.equal(16, #waits.under(rows, "write_blocks"))
    for i = 1, #rows do
      assert.same({ 128 * (i - 1), 65536 }, { rows[i].block, rows[i].size })
    end
  end)

  it("of buffered writes go to the writer, though a kernel thread makes them after its exit", function()
    disk = disks.loop():mount()
    with_queue_setting("nomerges", "0")
    trace({ "true" })
    local writers = {}
    for _, name in ipairs({ "a", "b", "c" }) do
      writers[name] = run(io_command("write", disk.directory .. "/" .. name, 4096, 300))
    end
    support.write(disk.directory .. "/neighbour", ("x"):rep(8192))
    support.output({ "sync", "--file-system", disk.directory })
    local rows = taken():where({ type = "data_write" })
    assert.equal(3 * 300 * 4096, rows:sum("size"))
    for name, pid in pairs(writers) do
      local own = rows:where({
        path = disk.directory .. "/" .. name,
        pid = pid,
        comm = "disk_io",
        delayed = true,
      })
      assert.equal(300 * 4096, waits.under(waits.under(own, "write_blocks"), "main"):sum("size"))
    end
  end)

  it("that merge several files give each its part", function()
    disk = disks.loop():mount()
    with_queue_setting("nomerges", "0")
    local script = 'for name in $(seq 20); do echo text >"$0/$name"; done; sync --file-system "$0"'
    local rows = trace({ "sh", "-c", script, disk.directory })
    local data = rows:where({ type = "data_write" })
    assert.equal(20, #data)
    assert.equal(20, #data:where({ size = 4096, comm = "sh" }):group("path"))
    assert.is_true(#data:group("request") < 20)
  end)

  it("of cached reads, fsync and metadata have their kinds", function()
    disk = disks.loop():mount()
    local path = disk.directory .. "/file"
    local rows = trace(io_command("write-sync-evict-read", path, MIB))
    assert.equal(MIB, rows:where({ type = "data_write", path = path, delayed = false }):sum("size"))
    assert.equal(MIB, waits.under(rows:where({ type = "data_read", path = path }), "read_blocks"):sum("size"))

    support.output({ "umount", disk.directory })
    support.output({ "mount", disk.device, disk.directory })
    rows = trace({
      "sh",
      "-c",
      'ls -l "$0" && touch "$0/new" && umount "$0" && mount "$1" "$0"',
      disk.directory,
      disk.device,
    })
    assert.is_true(#rows:where({ type = "meta_read", comm = "ls" }) > 0)
    assert.is_true(#rows:where({ type = "meta_write" }) > 0)
    assert.is_true(#rows:where({ type = "flush", size = 0 }) > 0)
  end)

  it("that hang are unfinished", function()
    support.need_guest("freezing a file system")
    local below = disks.loop(128 * MIB):mount()
    disk = disks.loop(8 * MIB, below.directory)
    finally(function()
      support.output({ "fsfreeze", "--unfreeze", below.directory })
      disk:close()
      below:close()
    end)
    support.output({ "fsfreeze", "--freeze", below.directory })
    local source, process =
      waits.start("block", { stack = true }, io_command("direct-write", disk.device, 4096))
    support.wait_until(function()
      return support.read("/sys/block/" .. disk.name .. "/inflight"):find("1")
    end, "the write")
    local rows = source:stop():collect()
    assert.equal(
      1,
      #waits.under(rows:where({ unfinished = true, size = 4096, pid = process.pid }), "write_blocks")
    )
  end)

  it("to and from swap are paging", function()
    support.need_guest("swapping")
    disk = disks.loop():swap()
    support.write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")
    disk:step({ "mkdir", "/sys/fs/cgroup/swapper" }, { "rmdir", "/sys/fs/cgroup/swapper" })
    local enter = { "sh", "-c", 'echo $$ >/sys/fs/cgroup/swapper/cgroup.procs && exec "$@"', "sh" }
    local rows =
      trace(support.prefixed(enter, io_command("swap", "/sys/fs/cgroup/swapper/memory.reclaim", 64 * 4096)))
    assert.equal(64 * 4096, waits.under(rows:where({ type = "page_out" }), "swap_out"):sum("size"))
    assert.near(64 * 4096, waits.under(rows:where({ type = "page_in" }), "swap_in"):sum("size"), 16 * 4096)
  end)

  it("are seen on a device that takes bios as they are", function()
    disk = disks.zram()
    local rows = trace(io_command("direct-write", disk.device, 4096, 5))
    assert.same({ 0, 8, 16, 24, 32 }, waits.values(waits.under(rows, "write_blocks"), "block"))
  end)

  it("of the whole machine are those that the device counts", function()
    support.need_guest("tracing the whole machine")
    disk = disks.loop():mount()
    local source = kperf.trace.block({ target = kperf.target({ all = true }) })
    local before = completed()
    support.output(io_command("write-sync-evict-read", disk.directory .. "/file", 4096, 500))
    local reads = source:stop():collect():where({ device = disk.name, type = { "data_read", "meta_read" } })
    assert.equal(completed() - before, #reads:group("request"))
  end)
end)

describe("block requests below min_dur", function()
  it("make no row", function()
    local disk = disks.loop()
    finally(function()
      disk:close()
    end)
    local command = { PROGRAM, "direct-read", disk.device, "4096", "10" }
    assert.equal(
      10,
      #waits.trace("block", { min_dur = "1ns" }, { unpack(command) }):where({ device = disk.name })
    )
    assert.equal(0, #waits.trace("block", { min_dur = "1h" }, command))
  end)
end)
