local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

local THROWER = [[
#include <cstdlib>
volatile int sink;
__attribute__((noipa, cold)) void complain() { sink++; }
__attribute__((noipa)) int risky(int n) {
    if (n % 2) throw n;
    if (n == 4) { complain(); return sink - 1 + 100; }
    return n;
}
__attribute__((noipa)) int relay(int n) { return risky(n); }
__attribute__((noipa)) int guarded(int n) {
    try { return relay(n) + sink * 0; } catch (int) { return -1; }
}
int (*volatile pointer)(int) = risky;
__attribute__((noipa)) int dispatch(int n) { return pointer(n); }
int main() {
    int caught = 0;
    for (int i = 0; i < 10; i++) caught += guarded(i) < 0;
    return caught != 5 || risky(6) != 6 || dispatch(0);
}
]]

local GROWER = [[
package main

//go:noinline
func deep(n int) int {
	var pad [200]int
	pad[n%200] = 1
	if n == 0 {
		return 0
	}
	return deep(n-1) + pad[n%200]
}

func main() {
	if deep(1000) != 1000 {
		panic("wrong")
	}
}
]]

describe("a return probe", function()
  it("sees each return, past a table of jumps and a tail call #guest", function()
    local command = { probing.PROBED, "calls", 12 }
    assert.same({ 12, 506 }, probing.results("uretprobe::square", command))
    assert.same({ 12, 150 }, probing.results("uretprobe::classify", command))
    assert.same({ 12, 150 }, probing.results("uretprobe::forward", command))
    local points = require("kperf.internal.bpf.points")
    assert.is_true(points.resolve("uretprobe:" .. probing.PROBED .. ":classify")[1].at_return)
  end)

  it("lets exceptions pass, in a stripped program too", function()
    support.need("g++", "strip")
    local directory = binaries.directory({ ["throw.cc"] = THROWER })
    binaries.shell(directory, "g++ -O2 -rdynamic throw.cc -o throw; strip throw -o stripped")
    for _, name in ipairs({ "/throw", "/stripped" }) do
      local command = { directory .. name }
      assert.same({ 7, 122 }, probing.results("uretprobe::risky", command))
      assert.same({ 10, 111 }, probing.results("uretprobe::guarded", command))
      assert.same({ 5, 116 }, probing.results("uretprobe::relay", command))
    end
    local on = { target = kperf.launch({ directory .. "/throw" }) }
    support.raises("unsupported", "unsafe = true", bpf.on, "uretprobe::dispatch", function() end, on)
    local counts = bpf.count()
    on.unsafe = true
    bpf.on("uretprobe::dispatch", function()
      counts:add()
    end, on)
    assert.equal(1, counts:collect()[1].count)
  end)

  it("lets Go move its stacks, and a call is entered once", function()
    support.need("go")
    local directory = binaries.directory({ ["main.go"] = GROWER })
    binaries.shell(directory, "GOFLAGS=-buildvcs=false go build -o grow main.go")
    assert.same({ 1001, 500500 }, probing.results("uretprobe::main.deep", { directory .. "/grow" }))
    assert.same(
      { ["uprobe:grow:main.deep"] = 1001 },
      probing.firings("uprobe::main.deep", { directory .. "/grow" })
    )
  end)
end)
