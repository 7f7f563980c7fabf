local binaries = require("support.binaries")
local executable = require("kperf.native.executable")
local kperf = require("kperf")
local support = require("support")

local SOURCE = [[
struct buyer { int id; char name[2][6]; };
typedef struct { long cents; } money;
struct order {
    char side;
    money price;
    struct buyer buyer;
    unsigned state : 3, flags : 10;
    union { const struct order *next; double weight; };
    short items[];
};
struct order first;
__attribute__((noinline)) long total(struct order *order, long count) {
    return order->price.cents * count;
}
int main(int argc, char **argv) { return total(&first, argc); }
]]

local function build(command, source)
  local directory = binaries.directory({ ["case.c"] = source or SOURCE })
  binaries.shell(directory, command)
  return directory .. "/case"
end

local function lines(fields)
  local result = {}
  for i, field in ipairs(fields) do
    local bits = field.bits and (" %d:%d"):format(field.bit_offset, field.bits) or ""
    result[i] = ("%s %d %d %s%s"):format(field.name, field.offset, field.size, field.type, bits)
  end
  return result
end

describe("symbols:type", function()
  for _, command in ipairs({
    "gcc -O2 -g",
    "gcc -O2 -gdwarf-2",
    "gcc -O2 -gdwarf-4 -fdebug-types-section",
    "gcc -O2 -g -gsplit-dwarf",
    "clang -O2 -g",
  }) do
    it("gives the layout that the ABI prescribes, from " .. command, function()
      support.need(command:match("%S+"))
      local symbols = kperf.symbols(build(command .. " case.c -o case"))
      local order = symbols:type("struct order")
      assert.same({ "struct order", 48 }, { order.name, order.size })
      assert.same({
        "side 0 1 char",
        "price 8 8 money",
        "buyer 16 16 struct buyer",
        "state 32 1 unsigned int 0:3",
        "flags 32 2 unsigned int 3:10",
        "next 40 8 struct order *",
        "weight 40 8 double",
      }, { unpack(lines(order.fields), 1, 7) })
      assert.matches("^items 48 0 short.*%[%]$", lines(order.fields)[8])
      assert.same({ "id 0 4 int", "name 4 12 char[2][6]" }, lines(order.fields[3].fields))
      assert.same({ "money", 8 }, { symbols:type("money").name, symbols:type("money").size })
      assert.is_nil(symbols:type("struct ordre"))
    end)
  end

  it("names C++ types with their namespaces, and lists what they inherit", function()
    support.need("g++")
    local source = [[
      namespace shop { struct Base { int id; static int count; }; class Order : public Base { public: int n; }; }
      shop::Order order; int main() {}
    ]]
    local order = kperf.symbols(build("g++ -g -x c++ case.c -o case", source)):type("shop::Order")
    assert.equal("class shop::Order", order.name)
    assert.same({ "id 0 4 int", "n 4 4 int" }, lines(order.fields))
  end)

  it("gives a process the kernel's types too", function()
    support.skip_unless(support.exists("/sys/kernel/btf/vmlinux"), "the kernel has no BTF")
    local head = kperf.symbols({ pid = require("luv").os_getpid() }):type("struct hlist_node")
    assert.same({ "next 0 8 struct hlist_node *", "pprev 8 8 struct hlist_node **" }, lines(head.fields))
  end)
end)

describe("a function's variables", function()
  local function parameters(command)
    support.need(command:match("%S+"))
    local program = executable.open(build(command .. " case.c -o case"))
    local types = program:types()
    return types.variables(program:functions("total")[1].vaddr), types
  end

  for _, command in ipairs({ "gcc -O2 -g", "clang -O2 -g -gsplit-dwarf" }) do
    it("are in the registers of the calling convention at its entry, with " .. command, function()
      local found, types = parameters(command)
      local first, second = unpack(jit.arch == "x64" and { 5, 4 } or { 0, 1 })
      assert.same({ "order", "struct order *" }, { found[1].name, types.spell(found[1].type) })
      assert.same({ kind = "register", register = first, offset = 0 }, found[1][1])
      assert.same({ kind = "register", register = second, offset = 0 }, found[2][1])
    end)
  end

  it("are in the frame without optimisation, from the end of the prologue", function()
    local found = parameters("gcc -O0 -g")
    assert.equal("memory", found[1][1].kind)
    assert.is_true(found.prologue_end > found.entry)
  end)
end)
