-- The page of each tool has the figures that it prints.
local attribution = require("support.attribution")
local binaries = require("support.binaries")
local browser = require("support.browser")
local ffi = require("ffi")
local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local LOAD, STORE, BRANCH, PEER = 0x100, 0x101, 0x201, 9
local CAUSES = support.workload("causes")

local page, path

local function open(state)
  page = page or browser.start()
  page:open(path, { state = state, width = 1000 })
end

-- Runs a tool, opens its page, and gives what it printed.
local function run(name, ...)
  support.need("chromium")
  path = support.scratch() .. "/run.html"
  local text = support.output({ support.binary, name, "-o", path, ... })
  open()
  return text
end

-- The rows of the card or section with this title, each by its columns' names, spelled as in a terminal.
local function shown(title)
  return page:run(([[
    const box = all("h2, h3").find((heading) => heading.textContent === %q).closest(".card, section");
    const names = [...box.querySelector("thead tr").cells].map((cell) => cell.textContent);
    const spelled = (cell) => cell.textContent.replace("µ", "u").replace("–", "-");
    return [...box.querySelector("tbody").rows].map((row) =>
      Object.fromEntries([...row.cells].map((cell, i) => [names[i], spelled(cell)])));]]):format(title))
end

-- The first row that was printed under a heading has these columns' values as the page's first has.
local function agree(text, title, columns)
  local printed = assert(text:match("\n" .. title .. "\n[^\n]*\n([^\n]*)"), title)
  local row = shown(title)[1]
  for name in columns:gmatch("%S+") do
    -- Only the terminal pads a round figure with zeros.
    local pattern = row[name]:gsub("%p", "%%%0"):gsub("^(%d+) ", "%1%%.?0* ")
    assert.matches("  " .. pattern .. "  ", "  " .. printed .. "  ")
  end
  return row
end

local function spe_recording(operations)
  support.need("gcc")
  local directory = binaries.directory({
    ["case.c"] = "struct queue { char open; long head, tail; } queue __attribute__((aligned(64))); int main() {}",
  })
  binaries.shell(directory, "gcc -g case.c -o case")
  local symbols, packets = kperf.symbols(directory .. "/case"), {}
  for i, operation in ipairs(operations) do
    operation.ticks, operation.pc = i, tonumber(symbols:address("main"))
    operation.addr = operation.offset and tonumber(symbols:address("queue")) + operation.offset
    packets[i] = files.record(operation)
  end
  local mappings, machine = attribution.mappings(directory .. "/case", 1)
  local threads = files.comm({ tid = 1 }, "writer") .. files.comm({ pid = 1, tid = 2 }, "reader")
  return perfdata.saved(
    files.file({ threads, mappings, files.data({}, table.concat(packets)) }, { machine = machine })
  )
end

local function queue_in_use()
  return spe_recording({
    { tid = 1, op = STORE, offset = 8, latency = 20, events = 0x10 },
    { tid = 2, op = LOAD, offset = 16, latency = 100, source = PEER, events = 0x30 },
    { tid = 2, op = LOAD, offset = 16, latency = 80, source = PEER, events = 0x10 },
    { tid = 1, op = BRANCH, latency = 1, events = 0x82 },
    { tid = 1, op = BRANCH, latency = 1, events = 0x2 },
  })
end

describe("the page of", function()
  teardown(function()
    if page then
      page:close()
    end
  end)

  it("spe has fields, types, misses and a layout that follows the selection", function()
    local text = run("spe", "-i", queue_in_use())
    agree(text, "TLB misses", "data_symbol func count misses rate percent")
    agree(text, "Mispredicted branches", "func count misses rate percent")
    local function layout()
      local lines = {}
      for i, row in ipairs(shown("Layout of struct queue")) do
        lines[i] = table.concat({ row.offset, row.size, row.field, row.cycles, row.percent }, " ")
      end
      return lines
    end
    assert.same({ "0 1 open  ", "1 7 [hole]  ", "8 8 head 20 10.0%", "16 8 tail 180 90.0%" }, layout())
    assert.matches("tail +long int +2 +180 +90.0%%", text)
    for split, first in pairs({ field = { "queue.tail", "90.0%" }, type = { "struct queue", "100.0%" } }) do
      open("split.1.1=" .. split)
      assert.same(first, { unpack(page:rows(".latency")[2], 1, 2) })
    end
    open("only.tid=1")
    assert.same({ "8 8 head 20 100.0%", "16 8 tail  " }, { unpack(layout(), 3) })
  end)

  it("c2c has the verdict and the fields to move apart", function()
    local text = run("c2c", "-i", queue_in_use())
    assert.equal("made.data", page:text("h1"))
    assert.equal("false sharing", shown("shared lines")[1].verdict)
    assert.equal(
      text:match("its own cache line: ([^\n]*queue.tail[^\n]*)"),
      shown("shared lines to split")[1].move_apart
    )
  end)

  it("branches lists the edges, and takes their addresses for no histogram", function()
    local text = run("branches", "-i", queue_in_use())
    agree(text, "Hot edges", "count mispredictions from_func from")
    agree(text, "Mispredictions by line", "func count mispredictions rate")
    assert.not_matches("Histogram", page:text("main"))
  end)

  it("locks tells apart neighbouring addresses of the kernel", function()
    support.need("chromium")
    local rows = {}
    for i, offset in ipairs({ 8, 16, 16 }) do
      rows[i] = { time = i, dur = 10, addr = ffi.cast("uint64_t", -4096) + offset, holder_tid = 1 }
    end
    path = support.scratch() .. "/locks.html"
    kperf.table(rows):save(path)
    open()
    assert.same({ "2", "1" }, { shown("Locks")[1].count, shown("Locks")[2].count })
    page:focus(".summed tbody tr:last-child .narrow")
    page:press("Enter")
    assert.equal("1 of 3 events", page:text(".summary"))
  end)

  it("offcpu has all time in the run queue as runnable", function()
    support.need("chromium")
    local names = { "time", "dur", "state", "blocked", "runqueue" }
    local rows = kperf.table({ { 100, 50, "sleeping", 30, 20 }, { 200, 7, "runnable", 0, 7 } }, names)
    path = support.scratch() .. "/offcpu.html"
    kperf.save(path, { offcpu = rows })
    open("only.state=runnable")
    assert.matches("offcpu by state.*2 of 3 events", page:text("main"))
  end)

  describe("the tracer", function()
    support.skip_rest_unless(support.is_root, "BPF needs root")

    it("locks has the lock, its holder and where that held it", function()
      local text = run("locks", "--", CAUSES, "lock", "3")
      assert.equal("cache.lock", agree(text, "Locks", "addr lock count total mean p99 longest percent").lock)
      agree(text, "Holders", "holder_tid holder_comm count total percent")
      assert.matches("background;compact", agree(text, "Holders' stacks", "count total percent").holder_stack)
    end)

    it("tcp keeps stalls apart from connections", function()
      local text = run("tcp", "--", CAUSES, "nagle", "4")
      agree(text, "Stalls", "cause comm peer_port count total longest")
      agree(text, "Connections", "role local_port peer_port dur connect sent received rtt retransmits")
      assert.same({ 2, "2" }, { #shown("Connections"), shown("Round-trip times")[1].Count })
    end)

    it("sched has threads, causes and CPUs", function()
      local text = run("sched", "--", "sh", "-c", "sleep 0.01; sleep 0.01")
      agree(text, "Threads", "tid comm count total mean longest migrations percent")
      agree(text, "Causes", "cause count total percent")
      agree(text, "CPUs", "cpu count total migrations percent")
    end)

    it("execs has command lines, CPU time and failures", function()
      local text = run("execs", "--", "sh", "-c", "sh -c 'exit 3'; sleep 0.02; exit 0")
      agree(text, "Commands", "pid ppid status dur cpu_time args")
      agree(text, "Programs", "comm count total cpu_time percent")
      assert.equal("sh -c exit 3", agree(text, "Failures", "status count total percent").args)
      assert.equal(1, #shown("Failures"))
    end)
  end)
end)
