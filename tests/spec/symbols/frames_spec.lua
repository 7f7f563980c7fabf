local binaries = require("support.binaries")
local kperf = require("kperf")
local support = require("support")

describe("symbols:frames", function()
  -- The host's own binary has hundreds of units.
  local function some_addresses(symbols)
    math.randomseed(1)
    local addresses = { 0 }
    for _, name in ipairs({ "main", "kp_table_new", "kp_spans_add", "kp_parallel", "kp_symtab_at" }) do
      for _ = 1, 100 do
        table.insert(addresses, symbols:address(name) + math.random(0, 20000))
      end
    end
    return addresses
  end

  it("gives what `resolve` gives for each address", function()
    local together, alone = kperf.symbols(support.binary), kperf.symbols(support.binary)
    local addresses = some_addresses(alone)
    local rows, number = together:frames(addresses), 0
    for index, address in ipairs(addresses) do
      for depth, frame in ipairs(alone:resolve(address)) do
        number = number + 1
        local row = rows[number]
        assert.same({
          index,
          depth - 1,
          tostring(frame.ip),
          frame.func,
          frame.module,
          frame.file,
          frame.line,
          frame.inlined,
        }, {
          row.index,
          row.depth,
          tostring(row.ip),
          row.func,
          row.module,
          row.file,
          row.line,
          row.inlined,
        })
      end
    end
    assert.equal(number, #rows)
    assert.is_true(number > 300)
  end)

  it("demangles, unless told not to", function()
    support.need("g++")
    local directory = binaries.directory({
      ["case.cc"] = [[volatile int counter;
        namespace shop { inline __attribute__((always_inline)) void add(int n) { counter = n; }
        void sell() { add(1); } }
        int main() {}]],
    })
    binaries.shell(directory, "g++ -O2 -g case.cc -o case")
    local function funcs(demangle)
      local symbols, found = kperf.symbols(directory .. "/case", { demangle = demangle }), {}
      for row in symbols:frames({ symbols:address("shop::sell") + 4 }):rows() do
        table.insert(found, row.func)
      end
      return found
    end
    assert.same({ "shop::add", "shop::sell" }, funcs(true))
    assert.same({ "_ZN4shop3addEi", "_ZN4shop4sellEv" }, funcs(false))
  end)

  it("takes no addresses, and refuses what is none", function()
    local symbols = kperf.symbols(support.binary)
    assert.equal(0, #symbols:frames({}))
    support.raises("usage", "each address of :frames()", symbols.frames, symbols, { 1, "main" })
    support.raises("usage", "the argument of :frames()", symbols.frames, symbols, 1)
  end)
end)
