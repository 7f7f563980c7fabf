-- A program's own parameters, variables and types, at a function, an inlined call and a source line.
local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local support = require("support")

local SOURCE = [[
struct buyer { int id; char name[8]; };
struct order { long price; struct buyer buyer; struct order *next; unsigned rush : 1; };
struct span { long from; int length; };
volatile long sink; int orders_seen = 40;
static inline __attribute__((always_inline)) AUDIT void audit(long amount) {
  sink = amount;
}
__attribute__((noinline, weak)) long settle(struct order *order, double rate, short fee, struct span span) {
  long total = order->price * rate + fee + span.length + span.from;
  audit(total);
  sink = total + 1;
  audit(total * 2);
  return total;
}
__attribute__((noinline)) void drop(long unused) {
  sink = 0;
  settle(&(struct order){0}, 1, 0, (struct span){0});
  sink = 1;
}
int main(int argc, char **argv) {
  struct order last = {5}, first = {100, {7, "ann"}, &last, 1};
  orders_seen++; if (argc > 1) drop(argc);
  return settle(&first, 2, -3, (struct span){argc - 1, 4}) != 201;
}]]

local function build(command)
  support.need(command:match("%S+"))
  local directory = binaries.directory({ ["shop.c"] = SOURCE })
  binaries.shell(directory, command .. (command:find("AUDIT") and "" or " -DAUDIT=") .. " shop.c -o shop")
  return directory .. "/shop"
end

-- What `read` gives at each firing.
local function observe(program, place, read, options)
  options = options or {}
  options.target = kperf.launch({ program })
  local out, seen = bpf.stream({ "text" }, { target = options.target }), {}
  local ok, err = pcall(bpf.on, ("uprobe:%s:%s"):format(program, place), function(e)
    out:emit(read(e))
  end, options)
  for row in out:collect():rows() do
    table.insert(seen, row.text)
  end
  return ok and seen or error(err, 0)
end

describe("a uprobe", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")

  for _, command in ipairs({ "gcc -g -O0", "gcc -g -O2", "clang -g -O0", "clang -g -O1" }) do
    it("reads by name what is built with " .. command, function()
      local program = build(command)
      assert.same(
        { "100 7 ann 5 1 -3 41 100" },
        observe(program, "settle", function(e)
          local order = e.order
          local typed = bpf.cast("struct order *", e.arg1)
          return ("%d %d %s %d %d %d %d %d"):format(
            order.price,
            order.buyer.id,
            order.buyer.name,
            order.next.price,
            order.rush,
            e.fee,
            e.orders_seen,
            typed.price
          )
        end)
      )
      assert.same(
        { 201 },
        observe(program, "shop.c:11", function(e)
          return e.total
        end)
      )
      assert.same(
        { 201, 402 },
        observe(program, "shop.c:6", function(e)
          return e.amount
        end)
      )
    end)
  end

  it("fires at each inlined call, and reads a struct that is in registers", function()
    local program = build("gcc -g -O2")
    assert.same(
      { 201, 402 },
      observe(program, "audit", function(e)
        return e.amount
      end)
    )
    assert.same(
      { 4 },
      observe(program, "settle", function(e)
        return e.span.length + e.span.from
      end)
    )
  end)

  it("adds the inlined calls of a function that has a symbol, if it is asked to", function()
    local program = build("gcc -g -O2 -DAUDIT='__attribute__((used))'")
    local function amount(e)
      return e.amount
    end
    assert.same({}, observe(program, "audit", amount))
    assert.same({ 201, 402 }, observe(program, "audit", amount, { inlined = true }))
    local options = { target = kperf.target({ self = true }), inlined = true }
    support.raises("usage", "`inlined` has no effect", bpf.on, "rawtp:sys_enter", amount, options)
  end)

  it("refuses what is not there, and says why", function()
    local program = build("gcc -g -O2")
    local function refused(code, text, place, name)
      support.raises(code, text, observe, program, place, function(e)
        return e[name]
      end)
    end
    refused("usage", "`unused` is optimised out", "shop.c:18", "unused")
    refused("usage", "`total` has no value yet", "settle", "total")
    refused("usage", "has the type `double`", "settle", "rate")
    refused("usage", "has no `arg1`", "audit", "arg1")
    refused("usage", 'did you mean "order"', "settle", "ordr")
    refused("not_found", "the next line with a statement is", "shop.c:2", "ip")
    refused("not_found", "no code for other.c:9", "other.c:9", "ip")
    program = build("gcc -O2")
    refused("usage", "no debug information", "settle", "order")
    refused("not_found", "no debug information", "shop.c:9", "ip")
  end)

  it("finds by name a library that the program loads later", function()
    support.need("gcc")
    local directory = binaries.directory({
      ["plugin.c"] = "int serve(int request) { return request + 1; }",
      ["host.c"] = [[#include <dlfcn.h>
        int main(void) {
          int (*serve)(int) = dlsym(dlopen("$ORIGIN/../lib/server/liblate.so", RTLD_NOW), "serve");
          return serve(8) != 9;
        }]],
    })
    binaries.shell(
      directory,
      "mkdir -p bin lib/server; gcc -g -shared -fPIC plugin.c -o lib/server/liblate.so; gcc host.c -ldl -o bin/host"
    )
    local target, requests = kperf.launch({ directory .. "/bin/host" }), bpf.stats()
    bpf.on("uprobe:liblate:serve", function(e)
      requests:add(e.request)
    end, { target = target })
    assert.equal(8, requests:collect()[1].sum)
  end)

  it("reads a parameter's fields on this architecture #guest", function()
    local target, buyers =
      kperf.launch({ support.workload("laps"), "call", "1", stdout = false }), bpf.stats()
    bpf.on("uprobe::price", function(e)
      if e.order then
        buyers:add(100 * e.order.amount + e.order.buyer.id)
      end
    end, { target = target })
    local row = buyers:collect()[1]
    assert.same({ 250, 307, 307 }, { row.count, row.min, row.max })
  end)

  for title, later in pairs({ ["in place of one of the same name"] = false, ["that no search finds"] = true }) do
    it("is set in a library " .. title .. ", once it is loaded", function()
      support.need("gcc")
      local directory = binaries.directory({
        ["plugin.c"] = "int serve(int request) { return request + 1; }",
        ["host.c"] = [[#include <dlfcn.h>
          #include <stdlib.h>
          #include <unistd.h>
          int main(void) {
            for (int (*serve)(int) = dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "serve");; usleep(1000))
              serve(8);
          }]],
      })
      local plugin = support.scratch() .. "/libelsewhere.so"
      binaries.shell(directory, "gcc -g -shared -fPIC plugin.c -o " .. plugin .. "; gcc host.c -ldl -o host")
      assert(later or kperf.uv.fs_copyfile(plugin, directory .. "/libelsewhere.so"))
      local script = ([[
        local requests = kperf.bpf.stats()
        kperf.bpf.on("uprobe:libelsewhere:serve", function(e) requests:add(e.request) end, { later = %s })
        repeat kperf.sleep("10ms") until #requests:peek() > 0 and requests:peek():sum("count") > 0
        print(requests:peek()[1].max)]]):format(later)
      local result =
        support.run({ support.binary, "-e", script, "--", directory .. "/host", env = { PLUGIN = plugin } })
      assert.equal("8\n", result.stdout, result.stderr)
      assert.matches("has loaded " .. plugin .. ", which is probed only from now on", result.stderr, 1, true)
    end)
  end
end)
