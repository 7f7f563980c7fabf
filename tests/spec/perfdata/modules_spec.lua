local kernel = require("support.kernel")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local BASE = -0x40000000

-- A recording of another boot with a sample at each of those offsets in the module at `path`.
local function recording(path, offsets, sections)
  local records = { perfdata.mmap(0, BASE, 0x100000, 0, path, perfdata.KERNEL) }
  for i, offset in ipairs(offsets) do
    table.insert(records, perfdata.sample(i, BASE + offset, "", perfdata.KERNEL))
  end
  return perfdata.saved(perfdata.file({ {} }, records, sections))
end

local function names(path, options)
  return perfdata.texts(perfdata.load(path, {}, options), { "func" })
end

describe("a recording's kernel module", function()
  it("is named by its file, packed or not, unless that has another build id", function()
    support.need("as")
    local directory = support.scratch()
    local function code(section, name, size)
      local text = '.section %s,"ax"; .balign 64; .type %s,@function; %s: .zero %d; .size %s,%d\n'
      return text:format(section, name, name, size, name, size)
    end
    local source = code(".text", "hot", 8)
      .. code(".init.text", "start", 200)
      .. code(".text.cold", "cold", 8)
    local object = directory .. "/a-b.ko"
    support.output({ "as", "-o", object, support.write(directory .. "/a.s", source) })
    local expected = { "hot", "[a_b]+0xffffffffc0000010", "cold" }
    assert.same(expected, names(recording(object, { 4, 16, 64 })))
    assert.same(expected, names(recording("/none/a-b.ko.xz", { 4, 16, 64 }), { symbols = directory }))

    local id = perfdata.u32(-1) .. ("x"):rep(24) .. object .. "\0"
    local other = recording(object, { 4 }, { [2] = perfdata.raw(67, perfdata.KERNEL, id) })
    assert.same({ "[a_b]+0xffffffffc0000004" }, names(other))

    for packer, ending in pairs({ xz = ".xz", gzip = ".gz", zstd = ".zst" }) do
      support.need(packer)
      local packed = support.scratch() .. "/a-b.ko" .. ending
      support.output({ "sh", "-c", '"$0" <"$1" >"$2"', packer, object, packed })
      assert.same(expected, names(recording(packed, { 4, 16, 64 })))
    end
  end)

  it("has each function where the kernel loads it #guest", function()
    kernel.load("loop")
    local base = support.read("/proc/modules"):match("loop [^\n]* 0x%x-(%x%x%x%x%x%x%x%x)%f[%s]")
    local offsets, expected = {}, {}
    local listed =
      support.output({ "grep", "-E", " t (lo_|loop_|cleanup_module).*\\[loop\\]", "/proc/kallsyms" })
    for address, name in listed:gmatch("(%x%x%x%x%x%x%x%x) t (%S+)") do
      table.insert(offsets, tonumber(address, 16) - tonumber(base, 16))
      table.insert(expected, name)
    end
    local path = recording("[loop]", offsets, { [4] = perfdata.text(kperf.uv.os_uname().release) })
    local function unaliased(list)
      return (table.concat(list, " "):gsub("cleanup_module", "loop_exit"))
    end
    assert.is_true(#expected > 20)
    assert.equal(unaliased(expected), unaliased(names(path)))
  end)
end)
