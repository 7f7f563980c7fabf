local bpf = require("kperf.bpf")
local kperf = require("kperf")
local support = require("support")
local tracing = require("support.tracing")

-- The first instruction of `probed` makes its frame, and is one that the kernel must step through.
local SOURCE = [[
#include <time.h>
__attribute__((noinline)) int probed(int i) { volatile char room[4000]; room[i] = 1; return room[0]; }
int main(void) { while (clock() < CLOCKS_PER_SEC / 5) for (int i = 0; i < 1000; i++) probed(i); }
]]

describe("a task that is being stepped through a probed instruction", function()
  it("has a whole stack", function()
    tracing.need_bpf()
    support.need("cc")
    local program = support.scratch() .. "/probed"
    local flags = { "-O2", "-fno-stack-protector", "-fcf-protection=none", "-fomit-frame-pointer" }
    support.output({ "cc", "-o", program, support.write(program .. ".c", SOURCE), unpack(flags) })
    local on = { target = kperf.launch({ program }) }
    local calls = bpf.count({})
    bpf.on("uprobe:" .. program .. ":probed", function()
      calls:add()
    end, on)
    local source = kperf.sample({ target = on.target, event = "cpu-clock", hz = 999, stack = true })
    local rows, whole = source:collect(), 0
    support.skip_unless(source:stats().unwinder == "kernel", "walking needs Linux 6.1")
    for row in rows:rows() do
      whole = whole + (table.concat(row.stack:funcs(), ";"):find("__libc_start_main", 1, true) and 1 or 0)
    end
    assert(whole > 0.9 * #rows, ("%d of %d"):format(whole, #rows))
  end)
end)
