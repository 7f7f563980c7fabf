local binaries = require("support.binaries")
local kperf = require("kperf")
local support = require("support")
local symbolizer = require("support.symbolizer")

local function build(commands, files)
  local directory = binaries.directory(files or { ["case.c"] = binaries.NESTED })
  binaries.shell(directory, commands)
  return directory .. "/case", directory
end

local function assert_equals_llvm(path, wanted)
  local functions, addresses = symbolizer.functions(path), {}
  for _, func in ipairs(functions) do
    for offset = 0, wanted[func.name] and func.size - 1 or -1 do
      table.insert(addresses, func.start + offset)
    end
  end
  assert.is_true(#addresses > 20)
  local symbols, same = kperf.symbols(path, { demangle = false }), symbolizer.comparer(functions)
  for index, theirs in ipairs(symbolizer.frames(path, addresses)) do
    local ours = symbols:resolve(addresses[index])
    assert(same(ours, theirs), symbolizer.describe(ours) .. "\nis not\n" .. symbolizer.describe(theirs))
  end
end

local FAR = "-Wl,--section-start=.far=0x900000"

describe("names from each toolchain", function()
  for _, case in ipairs({
    { "PIE", "gcc -O2 -g -pie -fPIE" },
    { "not PIE", "gcc -O2 -g -no-pie" },
    { "static", "gcc -O2 -g -static" },
    { "lld", "gcc -O2 -g -fuse-ld=lld", needs = "ld.lld" },
    { "mold", "gcc -O2 -g -fuse-ld=mold", needs = "mold" },
    { "several code segments", "gcc -O2 -g -no-pie " .. FAR },
    { "gcc with DWARF 4", "gcc -O2 -gdwarf-4" },
    { "64-bit DWARF", "gcc -O2 -gdwarf-5 -gdwarf64" },
    { "clang with DWARF 4", "clang -O2 -gdwarf-4" },
    { "clang with DWARF 5", "clang -O2 -gdwarf-5 -ffunction-sections" },
    { "link-time optimization", "gcc -O2 -g -flto", unlike_llvm = true },
    { "zlib sections", "gcc -O2 -g -gz=zlib" },
    { ".zdebug sections", "gcc -O2 -g -gz=zlib-gnu", unlike_llvm = true },
    { "zstd sections", "gcc -O2 -g -Wl,--compress-debug-sections=zstd", unlike_llvm = true },
    { "gcc with split DWARF 4", "gcc -O2 -gdwarf-4 -gsplit-dwarf", unlike_llvm = true },
    { "gcc with split DWARF 5", "gcc -O2 -gdwarf-5 -gsplit-dwarf", unlike_llvm = true },
    { "clang with split DWARF 5", "clang -O2 -gdwarf-5 -gsplit-dwarf" },
  }) do
    it(case[1], function()
      support.need(case[2]:match("%S+"), "llvm-symbolizer", "llvm-nm", case.needs)
      local path, directory = build(("%s -c case.c && %s case.o -o case"):format(case[2], case[2]))
      local symbols = kperf.symbols(path)
      local chain, frames = binaries.deepest(symbols)
      assert.equal(binaries.WHOLE, chain)
      assert.same({ true, true, false }, { frames[1].inlined, frames[2].inlined, frames[3].inlined })
      assert.same(
        { directory .. "/case.c", "case", false },
        { frames[1].file, frames[1].module, frames[1].kernel }
      )
      assert.is_true(frames[1].ip == frames[1].vaddr)
      assert.equal(15, symbols:resolve(symbols:address("distant"))[1].line)
      assert.same({ "table", 16 }, { symbols:data_symbol(symbols:address("table") + 16) })
      assert.same({ "counter", 3 }, { symbols:data_symbol(symbols:address("counter") + 3) })
      if not case.unlike_llvm then
        assert_equals_llvm(path, { outer = true, distant = true, main = true })
      end
    end)
  end

  for _, flags in ipairs({ "", "-Wl,-z,now", "-fuse-ld=lld", "-fuse-ld=mold", "-Wl,-z,ibtplt" }) do
    it("names the stub through which a call goes: gcc " .. flags, function()
      support.need("gcc", "objdump", flags:find("lld") and "ld.lld" or flags:match("mold"))
      local path = build("gcc -O2 case.c -o case " .. flags)
      local code = support.output({ "objdump", "--disassemble=main", path })
      local target = select(3, code:find(".*\t[cb]a?ll?q?%s+(%x+) <"))
      assert.equal("getpid@plt", kperf.symbols(path):func(tonumber(target, 16)))
    end)
  end

  it("names the stub of a file's own indirect function", function()
    support.need("gcc")
    local path = build("gcc -O2 case.c -o case", {
      ["case.c"] = "static int plain(void) { return 0; } static void *pick(void) { return plain; }"
        .. 'int chosen(void) __attribute__((ifunc("pick"))); int main(void) { return chosen() + 1; }',
    })
    assert.is_not_nil(kperf.symbols(path):address("chosen@plt"))
  end)

  it("is not misled by the lines of a function that the linker dropped", function()
    support.need("gcc")
    local dropped = "void unused(void) {\n" .. ("counter++;\n"):rep(2000) .. "}\n"
    local path = build("gcc -O1 -g -ffunction-sections -Wl,--gc-sections case.c -o case", {
      ["case.c"] = binaries.NESTED .. dropped,
    })
    local symbols = kperf.symbols(path)
    assert.equal(binaries.WHOLE, (binaries.deepest(symbols)))
    assert.is_nil(symbols:resolve(symbols:address("_start"))[1].line)
  end)

  it("gives a gap between symbols no name", function()
    support.need("gcc", "objcopy")
    local path, directory = build("gcc -O1 case.c -o case && objcopy -N outer case gap && strip case -o bare")
    local whole = kperf.symbols(path)
    for _, name in ipairs({ "gap", "bare" }) do
      assert.same({}, kperf.symbols(directory .. "/" .. name):resolve(whole:address("outer") + 4))
    end
    assert.equal("main", kperf.symbols(directory .. "/gap"):func(whole:address("main")))
  end)

  it("names assembly without sizes, and prefers the public one of two aliases", function()
    support.need("gcc")
    local path = build("gcc case.c label.s -o case", {
      ["case.c"] = 'int __work(void) { return 1; } int work(void) __attribute__((weak, alias("__work")));'
        .. "int main(void) { return 0; }",
      ["label.s"] = ".text\nfirst: nop; nop; nop; nop\nsecond: nop; nop\n",
    })
    local symbols = kperf.symbols(path)
    assert.equal("first", symbols:func(symbols:address("second") - 1))
    assert.equal("work", symbols:func(symbols:address("__work")))
  end)

  it("reads a binary of another architecture", function()
    support.need("clang", "ld.lld")
    local source = binaries.NESTED:gsub("#include <unistd.h>", "int getpid(void);")
    for _, target in ipairs({ "aarch64-linux-gnu", "i686-linux-gnu" }) do
      local command = "clang --target=%s -O2 -g -fPIC -shared -nostdlib -fuse-ld=lld case.c -o case"
      local symbols = kperf.symbols((build(command:format(target), { ["case.c"] = source })))
      assert.equal(binaries.WHOLE, (binaries.deepest(symbols)))
      assert.equal(target:find("aarch64") ~= nil, symbols:address("getpid@plt") ~= nil)
    end
  end)
end)

describe("names in each language", function()
  it("C++", function()
    support.need("g++", "llvm-symbolizer", "llvm-nm")
    local path = build("g++ -O2 -g case.cc -o case", {
      ["case.cc"] = [[
volatile int counter;
namespace shop {
template <class T> struct Cart {
    static void count() { counter++; }
    __attribute__((noinline)) void add(T) { count(); }
};
}
int main() {
    shop::Cart<long>().add(counter);
    [] () __attribute__((noinline)) { shop::Cart<char>::count(); counter *= 3; }();
}]],
    })
    local symbols = kperf.symbols(path)
    local frames = symbols:resolve(symbols:address("shop::Cart<long>::add"))
    assert.same({ "shop::Cart<long>::count", "shop::Cart<long>::add" }, { frames[1].func, frames[2].func })
    local all = {}
    for _, func in ipairs(symbolizer.functions(path)) do
      all[func.name] = func.name:find("^_Z") or func.name == "main"
    end
    assert_equals_llvm(path, all)
  end)

  it("C++ with constraints, as Clang 18 and later mangle it", function()
    local names = {
      _ZN4shop3addIiTnN4whenIXeqstT_Li4EEiE4typeELi0EEEvS2_ = "shop::add<int, 0>",
      _ZN4shop4pickITk5SmalliEEvT_ = "shop::pick<int>",
      _ZN4shop4sizeIiQ5SmallIT_EEEvS1_ = "shop::size<int>",
      _Z4pickITk5SmalliEvT_ = "pick<int>",
    }
    -- Each argument holds the one before twice.
    local endless = "_Z1fITk5Small1AIiiE"
    for digit in ("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"):gmatch(".") do
      endless = ("%sS0_IS%s_S%s_E"):format(endless, digit, digit)
    end
    names[endless .. "Evv"] = endless .. "Evv"
    local text, count = "int main(void) {}\n", 0
    for symbol in pairs(names) do
      count = count + 1
      text = text .. ('void f%d(void) asm("%s"); void f%d(void) {}\n'):format(count, symbol, count)
    end
    local symbols = kperf.symbols((build("gcc case.c -o case", { ["case.c"] = text })))
    for symbol, name in pairs(names) do
      assert.equal(name, symbols:func(symbols:address(symbol)))
    end
  end)

  for _, style in ipairs({ "gnu", "sysv" }) do
    it("C in a library without section headers, with hash style " .. style, function()
      support.need("llvm-objcopy")
      local command =
        "gcc -shared -fPIC -Wl,--hash-style=%s case.c -o whole; llvm-objcopy --strip-sections whole case"
      local path =
        build(command:format(style), { ["case.c"] = "long table[8]; void one(void) {} void two(void) {}" })
      local whole, bare = kperf.symbols((path:gsub("case$", "whole"))), kperf.symbols(path)
      assert.equal("one", bare:func(whole:address("one")))
      assert.equal("two", bare:func(whole:address("two") + 1))
      assert.same({ "table", 8 }, { bare:data_symbol(whole:address("table") + 8) })
    end)
  end

  for _, mangling in ipairs({ "legacy", "v0" }) do
    it("Rust, mangled as " .. mangling, function()
      support.need("rustc", "llvm-nm")
      local path = build(
        "RUSTC_BOOTSTRAP=1 rustc -O -g --crate-type=cdylib -Cpanic=abort -Zunstable-options "
          .. ("-Csymbol-mangling-version=%s case.rs -o case"):format(mangling),
        {
          ["case.rs"] = [[
#![no_std]
pub struct Cart(u32);
impl Cart {
    #[inline(always)] fn count(&mut self) { self.0 = self.0.wrapping_mul(self.0) }
    #[inline(never)] fn add(&mut self) { self.count() }
}
#[no_mangle] pub extern "C" fn entry(cart: &mut Cart) { cart.add() }
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
]],
        }
      )
      local prefix = mangling == "v0" and "<case::Cart>::" or "case::Cart::"
      local symbols = kperf.symbols(path)
      local start = symbols:address(prefix .. "add")
      local frames = symbols:resolve(start)
      assert.same({ prefix .. "count", 4 }, { frames[#frames - 1].func, frames[#frames - 1].line })
      local mangled = kperf.symbols(path, { demangle = false }):resolve(start)[#frames].func
      assert.matches(mangling == "v0" and "^_R" or "^_ZN.*17h%x+E", mangled)
    end)
  end

  it("stripped Go", function()
    support.need("go")
    local path, directory = build("go build -ldflags='-s -w' -o case case.go", {
      ["case.go"] = [[
package main
var counter int
func inner() { counter *= counter }
func middle() { inner(); counter += 5 }
//go:noinline
func outer() { middle() }
func main() { outer() }
]],
    })
    local symbols, seen = kperf.symbols(path), {}
    for offset = 0, 31 do
      local parts = {}
      for index, frame in ipairs(symbols:resolve(symbols:address("main.outer") + offset)) do
        parts[index] = ("%s %s:%s"):format(frame.func, frame.file, frame.line)
      end
      seen[table.concat(parts, ", ")] = true
    end
    assert.is_true(
      seen[("main.inner @:3, main.middle @:4, main.outer @:6"):gsub("@", directory .. "/case.go")]
    )
  end)
end)
