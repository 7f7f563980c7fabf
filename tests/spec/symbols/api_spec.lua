local binaries = require("support.binaries")
local ffi = require("ffi")
local kperf = require("kperf")
local support = require("support")

local function build(flags)
  support.need("gcc")
  local directory = binaries.directory({ ["case.c"] = binaries.NESTED })
  binaries.shell(directory, "gcc -O2 -g case.c -o case " .. (flags or ""))
  return directory .. "/case", directory
end

describe("kperf.symbols of a file", function()
  it("takes an address in each of its forms", function()
    local symbols = kperf.symbols({ path = support.binary })
    local main = symbols:address("main")
    for _, form in ipairs({
      main,
      tonumber(main),
      ffi.cast("int64_t", main),
      kperf.hex(main),
      " 0X000" .. kperf.hex(main):sub(3),
    }) do
      assert.equal("main", symbols:func(form))
    end
    assert.same({}, symbols:resolve(0))
    assert.same({}, symbols:resolve("0xffffffffffffffff"))
    assert.is_nil(symbols:address("no such name"))
    assert.is_nil(symbols:data_symbol(main))
    for _, wrong in ipairs({ -1, 1.5, 2 ^ 60, "main", "4f0", "0x" .. ("f"):rep(17), {}, false }) do
      support.raises("usage", "must be an address", symbols.resolve, symbols, wrong)
    end
    support.raises("usage", "with a colon", symbols.resolve, "main")
    support.raises("usage", "symbol table", symbols.address, io.stdout, "main")
    symbols:close()
    symbols:close()
    support.raises("usage", "closed", symbols.resolve, symbols, main)
  end)

  it("says what is wrong with its arguments", function()
    local directory = binaries.directory({ text = "#!/bin/sh\n", empty = "", short = "\127ELF" })
    binaries.shell(directory, "mkfifo pipe")
    for _, name in ipairs({ "text", "empty", "short", "pipe", "" }) do
      support.raises("format", "not a linked ELF file", kperf.symbols, directory .. "/" .. name)
    end
    support.raises("not_found", "missing", kperf.symbols, directory .. "/missing")
    support.raises(
      "not_found",
      "missing",
      kperf.symbols,
      support.binary,
      { symbols = directory .. "/missing" }
    )
    support.raises("usage", "not a directory", kperf.symbols, support.binary, { symbols = support.binary })
    support.raises("usage", '"symbols"', kperf.symbols, support.binary, { symbol = directory })
    support.raises("usage", "either a path or a pid", kperf.symbols, {})
    support.raises("usage", "either a path or a pid", kperf.symbols, support.binary, { pid = 1 })
    support.raises("usage", "pid = N", kperf.symbols, 1)
    support.raises("not_found", "2147483647", kperf.symbols, { pid = 2 ^ 31 - 1 })
  end)

  it("keeps its names when the file is deleted or touched", function()
    local path, directory = build("-Wl,--build-id")
    local symbols = kperf.symbols(path)
    binaries.shell(directory, "touch -d tomorrow case; rm case")
    assert.equal(binaries.WHOLE, (binaries.deepest(symbols)))
  end)

  for _, damage in ipairs({ "gcc -O0 -g case.c -o other && cp other case", "truncate -s 5000 case" }) do
    it("gives no names, and a warning, after " .. damage, function()
      local path, directory = build()
      local code = "local s = kperf.symbols(%q) os.execute(%q) print(s:address('main'), #s:resolve(%d))"
      local main = tonumber(kperf.symbols(path):address("main"))
      local result = support.kperf({ "-e", code:format(path, damage, main), cwd = directory })
      assert.equal("nil\t0\n", result.stdout)
      assert.matches("was overwritten", result.stderr)
    end)
  end

  it("survives damaged and truncated files", function()
    local path, directory = build("-Wl,-z,noseparate-code,-z,max-page-size=4096")
    local script = support.write(
      directory .. "/damage.lua",
      [[
      local kperf = require("kperf")
      local path = ...
      local sound = assert(io.open(path, "rb")):read("*a")
      local start, named = kperf.symbols(path):address("outer"), 0
      math.randomseed(1)
      for round = 1, 1500 do
        local bytes = round % 10 == 0 and sound:sub(1, math.random(#sound)) or sound
        for _ = 1, math.random(30) do
          local at = math.random(#bytes)
          local byte = ({ 0, 255, math.random(0, 255) })[math.random(3)]
          bytes = bytes:sub(1, at - 1) .. string.char(byte) .. bytes:sub(at + 1)
        end
        os.remove(path)
        local file = assert(io.open(path, "wb"))
        file:write(bytes)
        file:close()
        local opened, symbols = pcall(kperf.symbols, path)
        assert(opened or symbols.code == "format", symbols)
        if opened then
          for offset = -300, 100, 5 do
            symbols:resolve(start + offset)
          end
          named = named + (symbols:address("outer") and 1 or 0)
          symbols:close()
        end
      end
      print(named)
    ]]
    )
    local result = support.kperf({ script, path })
    assert.equal(0, result.status, result.stderr)
    local named = tonumber(result.stdout)
    assert.is_true(named > 500 and named < 1500)
  end)
end)

describe("kperf.symbols of a process", function()
  local PROGRAM = [[
#include <dlfcn.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>
char heavy[1 << 20];
int main(void) {
    printf("main %p heavy %p puts %p\n", main, heavy, dlsym(RTLD_NEXT, "puts"));
    fflush(stdout);
    while (access("go", F_OK)) usleep(1000);
    printf("plugin %p\n", dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged"));
    fflush(stdout);
    pause();
}]]

  for _, linker in ipairs({ "bfd", "lld" }) do
    it("follows its mappings, and outlives it: " .. linker, function()
      support.need("gcc", "ld." .. linker)
      local directory = binaries.directory({ ["case.c"] = PROGRAM, ["plugin.c"] = "void plugged(void) {}" })
      binaries.shell(
        directory,
        ("gcc -g -fuse-ld=%s case.c -o case; gcc -g -shared plugin.c -o plugin.so"):format(linker)
      )
      local child = support.spawn({ directory .. "/case", cwd = directory })
      finally(function()
        child:close()
      end)
      local function printed(name)
        return tonumber(child:expect(name .. " (0x%x+)%s"))
      end
      local main = printed("main")
      local symbols = kperf.symbols({ pid = child.pid })
      for _, name in ipairs({ "main", "heavy", "puts" }) do
        assert.equal(printed(name), tonumber(symbols:address(name)), name)
      end
      local frame = symbols:resolve(main)[1]
      assert.same({ "main", "case", 6 }, { frame.func, frame.module, frame.line })
      assert.is_true(frame.ip == main and frame.vaddr == kperf.symbols(directory .. "/case"):address("main"))
      assert.same({ "heavy", 999999 }, { symbols:data_symbol(printed("heavy") + 999999) })
      local clock = symbols:address("__vdso_clock_getres") or symbols:address("__kernel_clock_getres")
      assert.equal("[vdso]", symbols:resolve(clock)[1].module)

      support.write(directory .. "/go", "")
      support.wait_until(function()
        return symbols:func(printed("plugin")) == "plugged"
      end, "the plugin's name")
      child:kill("KILL")
      child:finish()
      binaries.shell(directory, "rm plugin.so")
      assert.equal(1, symbols:resolve(printed("plugin"))[1].line)
    end)
  end
end)
