local bpf = require("kperf.bpf")
local compiling = require("support.compiling")
local events = require("kperf.native.events")
local kperf = require("kperf")
local support = require("support")

describe("a probe outside the subset", function()
  local target, objects

  local function compile(body, point)
    local source = "local bpf, count, stats, map, own = ...\nlocal total, list = 0, { 1, 2 }\n"
      .. ("return function(e)\n%s\nend"):format(body)
    local fn = assert(loadstring(source, "=probe.lua"))(bpf, unpack(objects))
    local format = events.format("syscalls:sys_enter_read")
    return compiling.compile(fn, point or { kind = "tracepoint", name = "read", format = format })
  end

  support.skip_rest_unless(support.is_root, "BPF needs root")

  before_each(function()
    target = target or kperf.target({ self = true })
    local options = { target = target }
    objects = { bpf.count({ "key" }, options), bpf.stats({}, options), bpf.map({ "key" }), bpf.per_thread() }
  end)

  after_each(function()
    for _, object in ipairs(objects or {}) do
      object:close()
    end
  end)

  for _, case in ipairs({
    { "if e.fd then return end", "even 0", "x ~= 0" },
    { "if not e.fd then return end count:add(e.fd)", "even 0", "x ~= 0" },
    { "count:add(e.fd and 1 or 0)", "even 0", "x ~= 0" },
    { "local t = own:get() or 0 if t then count:add(1) end", "even 0", "x ~= 0" },
    { "stats:add(bpf.now() - own:take())", "may be nil", "test it first" },
    { "count:add(list[e.fd])", '"key" may be nil', "test it first" },
    { "count:add(e.count / 2)", "the result of `/`", "math.floor(a / b)" },
    { "count:add(e.count * 1.5)", "is 1.5", "scale by whole numbers" },
    { "count:add(2 ^ e.fd)", "`^`", "bit.lshift" },
    { "total = total + 1", "cannot assign to `total`", "bpf.count" },
    { "seen = true", "cannot assign to `seen`", "bpf.map" },
    { "list[1] = e.fd", "cannot change a table", "bpf.map" },
    { "count:add(nowhere)", "no variable `nowhere`", "before the call of bpf.on" },
    { "for _ = 1, 9, e.fd do end", "the step of a `for` must be a constant", "write it out" },
    {
      "local x = 0.5 while e.fd > 0 do x = x + 1 end count:add(1 < x)",
      "keep changing their types",
      "whole numbers",
    },
    { "local t = {} t[e.fd] = 1", "whose key is a constant", "bpf.map" },
    { "local function f(t) t.a = 1 end f({ a = e.fd })", "another function or table refers to", "a new one" },
    { "local t = { a = e.fd } local u = { t } t.a = 1", "another function or table refers to", "a new one" },
    { "own:set({ a = e.fd, b = list[e.fd] })", 'field "b" of this value may be nil', "`x or 0`" },
    { "map:set(1, { key = e.fd })", '"key" cannot be among', "choose another" },
    { "own:set({ a = 1 }) own:set(2)", "a number here, and a table", "keep to one type" },
    { "count:add({ a = e.fd })", '"key" is a table', "one of its fields" },
    { "for _ = 1, 1e9 do end", "too many steps", "shorten its loops" },
    { "for i = 1, 1000 do count:add(i) end", "too long", "shorten its loops" },
    { "local function f(n) return n > 0 and f(n - 1) end f(e.fd)", "cannot call itself", "`for`" },
    { "local n = 0 local function f() n = n + 1 end f()", "`n`, which is assigned to", "as an argument" },
    { "print(e.fd)", "cannot call print", "bpf.stream" },
    { "count:add(bpf.comm():upper())", "string.upper but with constants", "in the script" },
    { 'count:add("at " .. e.buf)', "an operand of `..` is a pointer", "bpf.str(p)" },
    { 'count:add(("%f"):format(e.fd))', 'with "%f"', "%d, %u, %x" },
    { 'count:add(("%d %d"):format(e.fd))', "no argument for", "one for each" },
    { "count:add(bpf.ip(e.buf))", "cannot tell an address from `char`", "bpf.bytes(p, 16)" },
    { 'if bpf.ip(e.fd) == "home" then return end', "no IP address", "10.0.0.1" },
    { 'if bpf.comm():find("a.c") then return end', "only plain text", "in the script" },
    { 'if bpf.comm() < "m" then return end', "which string comes first", "==" },
    { "count:add(bpf.pidd())", 'kperf.bpf "pidd"', 'did you mean "pid"' },
    { "count:add(math.flor(e.fd))", "no such function", "spelling" },
    { "if bpf.pid == 1 then return end", "the function bpf.pid itself", "bpf.pid()" },
    { "if e.fd ~= bpf.tid then return end", "the function bpf.tid itself", "bpf.tid()" },
    { "count:add(map[e.fd])", "a bpf.map cannot be indexed", ":get" },
    { "map[e.fd] = 1", "cannot change a table", ":set(key, value)" },
    { "map:set(bpf.ustack(), 1)", "only the host can unwind", 'bpf.ustack("fp")' },
    { "own:set(bpf.stack()) own:set(bpf.stack('fp'))", "unlike where it was first used", "the same way" },
    { "count:add(e.cuont)", 'unknown read field "cuont"', 'did you mean "count"' },
    { "count:add(bpf.task().tgidd)", 'task_struct field "tgidd"', 'did you mean "tgid"' },
    { "count:add(bpf.task().pid_links[4].next)", "no item 4", "0 to 3" },
    { 'count:add(bpf.cast("struct fiel *", e.buf))', 'kernel struct "fiel"', "did you mean", "not_found" },
    { 'if bpf.cast("size_t", e.fd) < 0 then return end', "never is", 'bpf.cast("int", x)' },
    { 'if bpf.cast("size_t", e.fd) == -1 then return end', "never is", 'bpf.cast("int", x)' },
    { "if e.buf == 0 then return end", "a pointer with a number", "NULL is nil" },
    { 'if e.buf == "x" then return end', "a pointer with a string", "bpf.str(p)" },
    { "count:add(e.buf + 1)", "is a pointer", 'bpf.cast("uint64_t", p)' },
    { "count:add(e.fd, 1)", "takes 1 in :add, not 2", "bpf.stats adds up values" },
    { "count.add(e.fd)", "needs a colon", "write :add(key)" },
    { "count:get(1)", "has no `get`", "it has :add" },
    { "stats:add(bpf.comm())", "the value is a string", "a number" },
    { "count:add(1) count:add(bpf.comm())", "a string here, and a number", "keep to one type" },
    { "count:add(1) count:add(bpf.ip(e.fd))", "an IP address here", "keep to one type" },
    { "count:add(tonumber(e.fd, 16))", "takes no base", "in the script" },
    { "map:set(bpf.stack('fp'), bpf.stack('fp'))", "4000 is the most", "bpf.stream" },
    { "if bpf.is_target(e.fd) then return end", "struct task_struct *", "rawtp:sched_wakeup" },
  }) do
    it("is refused at its line: " .. case[1], function()
      local err = support.raises(case[4] or "usage", case[2], compile, case[1])
      assert.matches("^probe.lua:4: ", err.message)
      assert.matches(case[3], err.remedy, 1, true)
    end)
  end

  it("names the line in an inlined function, and its caller", function()
    local err = support.raises("usage", "even 0", compile, "local function f(x)\nreturn not x\nend\nf(e.fd)")
    assert.matches("^probe.lua:5: .*\n  called from probe.lua:7$", err.message)
  end)

  it("leaves the types of keys open", function()
    support.raises("usage", "print", compile, "count:add(bpf.comm()) print()")
    compile("count:add(e.fd)"):close()
  end)

  it("is told how to make room for a longer string", function()
    compile("count:add(bpf.comm())"):close()
    local err = support.raises("usage", "left room for 16", compile, "count:add(bpf.str(e.buf))")
    assert.matches('types = { key = "text" }', err.remedy, 1, true)
  end)

  it("has the verifier's rejection put on its line", function()
    -- A format that misplaces a field is the one way to make the compiler err.
    local format = events.format("syscalls:sys_enter_read"):gsub("fd;\toffset:16", "fd;\toffset:0")
    local point = { kind = "tracepoint", name = "read", format = format }
    local err =
      support.raises("system", "invalid bpf_context", compile, "local n = e.count\n\nmap:set(n, e.fd)", point)
    assert.matches("^probe.lua:6: the kernel's verifier", err.message)
    assert.matches("a bug in kperf-lua", err.remedy, 1, true)
  end)
end)
