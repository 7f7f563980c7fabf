local attribution = require("support.attribution")
local binaries = require("support.binaries")
local files = require("support.spe_files")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

-- Each function's last access, but for those to the stack, is to the field in its comment.
local C = [[
struct buyer { int id; char name[12]; };
struct item { long sku; int count; };
struct order {
    char side;
    long price;
    struct buyer buyer;
    unsigned state : 3, flags : 5;
    union { long whole; double real; } weight;
    struct order *next;
    struct item items[4];
};
struct order book[3], *current;
struct order *find(void) __attribute__((noinline));
struct order *find(void) { return *(struct order *volatile *)&current; }
long plain(struct order *o) { return o->price; } // order.price 8
int nested(struct order *o) { return o->buyer.id; } // order.buyer.id 16
long chained(struct order *o) { return o->next->next->price; } // order.price 8
int bits(struct order *o) { return o->flags; } // order.state|flags 32
long in_union(struct order *o) { return o->weight.whole; } // order.weight 40
int inner_array(struct order *o, long i) { return o->items[i].count; } // order.items[].count -
long outer_array(struct order *o, long i) { return o[i].price; } // order.price 8
long from_global(void) { return current->price; } // order.price 8
long from_call(void) { return find()->price + 1; } // order.price 8
long cast(void *p) { return ((long *)p)[1]; } // - -
int main(void) { return 0; }
]]

local CXX = [[
namespace shop {
struct Base { virtual int f(); int id; };
struct Order : Base { long price; Order *next; };
int Base::f() { return 0; }
}
extern "C" {
int inherited(shop::Order &o) { return o.id; } // shop::Order.id 8
long chained(shop::Order &o) { return o.next->price; } // shop::Order.price 16
}
shop::Order order;
int main() {}
]]

local RUST = [[
#![no_std]
#[repr(C)] pub struct Order { id: u64, price: u64, next: &'static Order }
#[no_mangle] pub fn chained(o: &Order) -> u64 { o.next.price } // case::Order.price 8
]]

local function recording(path, operations)
  local packets = {}
  for i, operation in ipairs(operations) do
    operation.tid, operation.ticks = 1, operation.ticks or i
    packets[i] = files.record(operation)
  end
  local mappings, machine = attribution.mappings(path, 1)
  local records = { files.comm({ tid = 1 }, "case"), mappings, files.data({}, table.concat(packets)) }
  return perfdata.saved(files.file(records, { machine = machine }))
end

local function rows_of(path, operations)
  return kperf.open(recording(path, operations)):table("spe")
end

local function build(name, source, command)
  support.need(command:match("%S+"))
  local directory = binaries.directory({ [name] = source })
  binaries.shell(directory, command)
  return directory .. "/case"
end

local function last_access(path, name)
  local objdump = support.read(path):byte(19) == 183 and "aarch64-linux-gnu-objdump" or "objdump"
  local found
  for address, text in
    support
      .output({ objdump, "--disassemble=" .. name, "--no-show-raw-insn", path })
      :gmatch("\n +(%x+):\t([^\n]*)")
  do
    local base = not text:find("lea") and not text:find("nop") and text:match("[([]%%?(%w+)")
    found = base and not base:find("sp") and base ~= "rbp" and address or found
  end
  return tonumber(found, 16)
end

local HEAP = 0x7000000000

describe("data_field", function()
  for _, case in ipairs({
    { "case.c", C, "gcc -O2 -g case.c -o case" },
    { "case.c", C, "gcc -O0 -g case.c -o case", but = "inner_array" },
    { "case.c", C, "clang -O2 -g -gsplit-dwarf case.c -o case" },
    { "case.c", C, "aarch64-linux-gnu-gcc -O2 -g case.c -o case" },
    { "case.cc", CXX, "g++ -O2 -g case.cc -o case" },
    { "case.rs", RUST, "rustc -O -g --crate-type lib --emit obj case.rs && gcc -shared case.o -o case" },
  }) do
    it("follows from the instruction, with " .. case[3], function()
      local path, operations, expected = build(unpack(case)), {}, {}
      for name, field, offset in case[2]:gmatch("([%w_]+)%([^\n]-// (%S+) (%S+)\n") do
        if name ~= case.but then
          table.insert(operations, { pc = last_access(path, name), addr = HEAP + (tonumber(offset) or 0) })
          table.insert(expected, field .. " " .. offset)
        end
      end
      assert.is_true(#expected > 0)
      assert.same(expected, files.lines(rows_of(path, operations), { "data_field", "data_offset" }))
    end)
  end

  it("does not take the header before a string for its characters", function()
    local source = [[
      struct header { unsigned char length, flags; };
      int length(const char *s) { return ((const struct header *)s)[-1].length; }
      int second(const char *s) { return s[1]; }
      int main(void) {}
    ]]
    local path = build("case.c", source, "gcc -O2 -g case.c -o case")
    local rows = rows_of(path, {
      { pc = last_access(path, "length"), addr = HEAP },
      { pc = last_access(path, "second"), addr = HEAP },
    })
    assert.same({ "- fits no field", "char -" }, files.lines(rows, { "data_type", "data_untyped" }))
  end)

  it("does not take a temporary's field for an inlined call's argument", function()
    local source = [[
      #include <string>
      std::string make();
      void use(const std::string &);
      void twice() { use(make()); use(make() + "x"); }
    ]]
    local directory = build("case.cc", source, "g++ -O2 -g -fPIC -fverbose-asm -S case.cc -o case.s")
    local found = attribution.compare(directory .. ".s", "g++ -shared")
    assert.same({}, found.mistakes)
    assert.is_true(found.reasons["stack slot without a variable"] > 0)
  end)

  local COLUMNS = { "data_type", "data_field", "data_offset", "data_untyped" }

  local function mixed()
    local path = build("case.c", C, "gcc -O2 -g case.c -o case")
    local book, plain = tonumber(kperf.symbols(path):address("book")), last_access(path, "plain")
    return path,
      {
        { pc = 0x900000, addr = book + 120 + 56 + 16 + 8, latency = 30 },
        { pc = plain, addr = HEAP + 8, latency = 70 },
        { pc = plain, addr = HEAP + 9, latency = 1 },
        { pc = last_access(path, "cast"), addr = HEAP, latency = 1 },
      }
  end

  local MIXED = {
    "struct order order.items[].count 80 -",
    "struct order order.price 8 -",
    "- - - address contradicts instruction",
    "- - - void or opaque pointer",
  }

  it("follows from a global's address alone, and is nil for a stated reason", function()
    local rows = rows_of(mixed())
    assert.same(MIXED, files.lines(rows, COLUMNS))
    assert.equal(50, hotspots.untyped(rows):sum("percent"))
  end)

  it("is kept in a .db, which then needs no binary", function()
    local path, operations = mixed()
    local rows, saved = rows_of(path, operations), support.scratch() .. "/rows.db"
    rows:save(saved)
    os.remove(path)
    local stored = kperf.open(saved):table("spe")
    assert.same(rows:names(), stored:names())
    assert.same(MIXED, files.lines(stored, COLUMNS))
    support.need("sqlite3")
    assert.equal(
      "order.price\n",
      support.output({ "sqlite3", saved, "SELECT data_field FROM spe WHERE latency = 70" })
    )
  end)

  it("gives a struct's layout, with its holes and each field's share", function()
    local layout = hotspots.layout(rows_of(mixed()), "struct order")
    assert.same({
      "0 1 side -",
      "1 7 [hole] -",
      "8 8 price 70",
      "16 4 buyer.id -",
      "20 12 buyer.name -",
      "32 1 state -",
      "32 1 flags -",
      "33 7 [hole] -",
      "40 8 weight -",
      "48 8 next -",
      "56 64 items 30",
    }, files.lines(layout, { "offset", "size", "field", "percent" }))
    local report = support.output({ support.binary, "spe", "-i", recording(mixed()) })
    assert.matches("By field\n.-order.price.*By type.*Without a type.*Layout of struct order", report)
  end)

  it("says what changed, by field and memory level", function()
    local path = build("case.c", C, "gcc -O2 -g case.c -o case")
    local price, id = last_access(path, "plain"), last_access(path, "nested")
    local function run(latency, source)
      local operations = {}
      for i = 1, 200 do
        operations[i] = i % 2 == 0 and { pc = price, addr = HEAP + 8, latency = latency, source = source }
          or { pc = id, addr = HEAP + 16, latency = 10, source = 0 }
      end
      return recording(path, operations)
    end
    local report = support.output({ support.binary, "diff", run(10, 8), run(290, 14), "--weight", "latency" })
    assert.matches("takes 10 cycles in a, and 150 in b", report)
    assert.matches(
      "by field and memory level\n[^\n]*\norder.price +dram +0[.0%%]* +96.%d+%%? +%S+ +true",
      report
    )
  end)

  it("says which global variable changed, though it has no fields", function()
    local path = build("case.c", C, "gcc -O2 -g case.c -o case")
    local current = tonumber(kperf.symbols(path):address("current"))
    local function run(latency)
      return rows_of(
        path,
        { { pc = 1, addr = current, latency = latency }, { pc = 1, addr = HEAP, latency = 10 } }
      )
    end
    local split = hotspots.changes(run(10), run(90))[1]
    assert.equal("variable", split.by)
    assert.same(
      { "current 50 90" },
      files.lines(split.changes:where({ data_symbol = "current" }), { "data_symbol", "a", "b" })
    )
  end)

  it("follows from the allocation where the instruction does not tell", function()
    local source = [[
      #include <stdlib.h>
      struct node { long key; struct node *next; };
      struct node *make(long key) { struct node *node = malloc(2 * sizeof *node); node->key = key; return node; }
      int main(void) {}
    ]]
    local path = build("case.c", source, "gcc -O2 -g case.c -o case")
    local listing = support.output({ "objdump", "--disassemble=make", path })
    local returns_to = tonumber(listing:match("malloc[^\n]*\n +(%x+):"), 16)
    local chain = perfdata.u64(HEAP + 24, 2, -512, returns_to)
    local records = { perfdata.mmap(1, 0, 0x10000, 0, path), perfdata.sample(2, returns_to, chain) }
    local file = perfdata.saved(perfdata.file({ { fields = "ip tid time addr chain" } }, records))
    local rows = kperf.open(file):table():select({ "addr", alloc_stack = "stack" })
    assert.is_nil(rows[1].data_type)
    for name, value in pairs({ alloc_size = 32, alloc_offset = 24 }) do
      rows = rows:with(name, function()
        return value
      end)
    end
    assert.same({ "node.next 8" }, files.lines(rows, { "data_field", "data_offset" }))
  end)

  it("slow --spe compares the fields that slow and fast calls touch", function()
    local path, operations, calls = build("case.c", C, "gcc -O2 -g case.c -o case"), {}, {}
    local price, id = last_access(path, "plain"), last_access(path, "nested")
    for call = 1, 100 do
      local is_slow = call % 10 == 0
      calls[call] = {
        time = call * 1e6,
        dur = is_slow and 5e5 or 1e5,
        pid = 1,
        tid = 1,
        comm = "case",
        unfinished = false,
      }
      for i = 1, 10 do
        local access = is_slow and { pc = price, addr = HEAP + 8, latency = 300 }
          or { pc = id, addr = HEAP + 16, latency = 5 }
        access.ticks = call * 1e6 + i
        table.insert(operations, access)
      end
    end
    local stack, saved = kperf.stack({ "main" }), support.scratch() .. "/calls.db"
    local thread = { time = 1e6, pid = 1, tid = 1, comm = "case", stack = stack }
    local function row_with(values, units)
      for name, value in pairs(thread) do
        values[name] = value
      end
      return require("kperf.internal.table.internal").with_units(kperf.table({ values }), units)
    end
    kperf.save(saved, {
      spans = kperf.table(calls),
      spe = rows_of(path, operations),
      sample = row_with({ period = 1000, event = "cpu-clock" }, { period = "ns" }),
      heap = row_with({ dur = 1e9, addr = HEAP, size = 16, bytes = 16, blocks = 1, freed = false }, {}),
      offcpu = row_with({ dur = 2, blocked = 1, runqueue = 1, state = "sleeping", waker_comm = "x" }, {}),
    })
    local report = support.output({ support.binary, "slow", "--spe", "--over", "200us", "-i", saved })
    assert.matches(
      "900 in the fast calls %(a%), 100 in the slow.*by field\n.*order.price +0[.0%%]* +100",
      report
    )
    assert.matches("by allocation site\n.*main +0[.0%%]* +100", report)
    assert.matches(
      "%-%-heap has no effect without %-%-spe",
      support.kperf({ "slow", "--heap", "-i", saved }).stderr
    )
  end)

  local function slowing()
    local path, operations = build("case.c", C, "gcc -O2 -g case.c -o case"), {}
    local price, id = last_access(path, "plain"), last_access(path, "nested")
    for i = 1, 3000 do
      local is_slow = i > 2000
      operations[i] = i % 2 == 0
          and { pc = price, addr = HEAP + 8, latency = is_slow and 300 or 10, source = is_slow and 14 or 8 }
        or { pc = id, addr = HEAP + 16, latency = 10, source = 0 }
      operations[i].ticks = i * 1e6
    end
    return recording(path, operations)
  end

  for _, command in ipairs({
    { support.root .. "/scripts/examples/spe-on-ipc-drop.lua" },
    { "when", "latency rises 100%", "--record", "spe" },
  }) do
    it(command[1]:match("[^/]*$") .. " names the field that slowed down in an SPE recording", function()
      local words = { cwd = support.scratch(), "-i", slowing() }
      local report = support.output(support.prefixed({ support.binary, unpack(command) }, words))
      assert.matches("by field and memory level\n[^\n]*\norder.price +dram [^\n]*true", report)
    end)
  end

  it("names the field of a real page fault", function()
    local source = [[
      #include <stdlib.h>
      struct page { char header[40]; long dirty; char rest[4048]; };
      __attribute__((noinline)) void mark(struct page *page) { page->dirty = 1; }
      int main(void) { struct page *pages = malloc(4096 * 300); for (int i = 1; i < 201; i++) mark(pages + i); }
    ]]
    local target = kperf.launch({ build("case.c", source, "gcc -O1 -g case.c -o case") })
    local rows =
      kperf.sample({ target = target, event = "page-faults:u", period = 1, fields = "addr" }):collect()
    rows = rows:where({ func = "mark" })
    assert.is_true(#rows > 0)
    assert.equal(#rows, #rows:where({ data_field = "page.dirty", data_offset = 40 }))
  end)
end)
