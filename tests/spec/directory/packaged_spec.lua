local machines = require("support.machines")
local support = require("support")

-- Its "hardware" events are the kernel's own, so that they have true counts anywhere.
local OWN_CPU = [[
return {
  matches = { { implementer = 0x41 }, { vendor = "AuthenticAMD", family = { 25, 26 }, model = { max = 0x2f } } },
  require("kperf.cpus.generic"),
  events = { misses = "page-faults", soft_misses = "minor-faults" },
  terms = { doubled = "2 * misses" },
  categories = {
    { name = "cpu:own", { "twice", "doubled / [page-faults]", "times", "Always 2" } },
    { name = "cpu:topdown", { "own_bound", "misses / doubled", "share", "Always a half" } },
  },
}]]

local OWN_METRICS = [[
local directory = require("kperf").directory()
directory:add_metric({
  name = "thrice", events = "faults",
  value = function(counts) return 3 * counts.faults / counts.faults end,
})
directory:add_metric({
  name = "own_child", category = "cpu:topdown", parent = "own_bound", events = "misses", unit = "share",
  value = function(counts) return counts.misses > 0 and 0.25 end,
})]]

local function environment(files, machine)
  local package = support.scratch()
  for path, text in pairs(files) do
    machines.write(package, "kperf/" .. path, text)
  end
  machine = machine or machines.x86("AuthenticAMD", 26, 2)
  machine.pmus = {}
  return { KPERF_PATH = package, KPERF_SYSROOT = machines.build(machine) }
end

local function cpu_name(env)
  return support.kperf({ "-e", "io.write(kperf.directory().cpu)", env = env })
end

describe("a package's CPU and metrics", function()
  it("reach stat, topdown and when", function()
    local env = environment({ ["cpus/own.lua"] = OWN_CPU, ["plugins/own.lua"] = OWN_METRICS })
    local stat =
      support.kperf({ "stat", "--csv", "-e", "soft_misses", "-M", "twice,thrice", "--", "true", env = env })
    assert.matches("\n2[.0]*,times,twice,", stat.stdout, stat.stderr)
    assert.matches("\n3[.0]*,,thrice,", stat.stdout)
    assert.matches("\n[1-9]%d+,,soft_misses,", stat.stdout)

    local saved = support.scratch() .. "/tree.db"
    local topdown = support.kperf({ "topdown", "-o", saved, "--", "true", env = env })
    assert.matches("own_bound +50.0%%.*own_child +25.0%%", topdown.stdout, topdown.stderr)
    assert.equal(topdown.stdout, support.kperf({ "topdown", "-i", saved, env = env }).stdout)

    for _, condition in ipairs({ "twice > 1.5", "thrice > 2.5" }) do
      local faulting = "for i in $(seq 100); do /bin/true; done; sleep 0.2"
      local when =
        support.kperf({ "when", condition, "--record", "none", "--", "sh", "-c", faulting, env = env })
      assert.matches("hit 1 .*" .. condition:match("%a+"), when.stdout, when.stderr)
      assert.equal(0, when.status, when.stderr)
    end
  end)

  it("is chosen by what it matches, ahead of a built-in one", function()
    for wanted, cpus in pairs({
      own = {
        machines.x86("AuthenticAMD", 25, 0x11),
        machines.x86("AuthenticAMD", 26, 0x2f),
        machines.arm("0x41", "0xd0c"),
      },
      zen4 = { machines.x86("AuthenticAMD", 25, 0x61) },
      generic = { machines.x86("AuthenticAMD", 26, 0x30), machines.x86("GenuineIntel", 26, 2) },
    }) do
      for _, machine in ipairs(cpus) do
        assert.equal(wanted, cpu_name(environment({ ["cpus/own.lua"] = OWN_CPU }, machine)).stdout)
      end
    end
  end)

  it("replaces a built-in one of its name, on which it can build", function()
    local own = 'local zen5 = require("kperf.cpus.zen5") return '
      .. "{ zen5, matches = zen5.matches, events = { own = 1 } }"
    local script =
      'local here = kperf.directory() print(here:counter("own").config, here:metric("retiring").name)'
    assert.equal(
      "1\tretiring\n",
      support.kperf({ "-e", script, env = environment({ ["cpus/zen5.lua"] = own }) }).stdout
    )
  end)

  it("is left out, with its file and its mistake, if it is broken", function()
    for text, mistake in pairs({
      ["return {"] = "own.lua:%d",
      ["return 5"] = "must be a table",
      ["return { matches = { familly = 26 } }"] = 'did you mean "family"',
      ["return { event = {} }"] = 'did you mean "events"',
      ["return { events = { a = true } }"] = '"a" in',
      ['return { categories = { { name = "cpu:a", { "a", "1 +" } } } }'] = "formula",
    }) do
      local result = cpu_name(environment({ ["cpus/own.lua"] = text }, machines.intel(0x5e)))
      assert.equal("skylake", result.stdout)
      assert.matches("kperf/cpus/own.lua", result.stderr)
      assert.matches(mistake, result.stderr)
    end
  end)

  it("is not read by a run that needs no metric", function()
    local env = environment({ ["cpus/own.lua"] = 'io.stderr:write("was read") return {}' })
    assert.not_matches("was read", support.kperf({ "stat", "-e", "cs", "--", "true", env = env }).stderr)
    assert.matches("was read", cpu_name(env).stderr)
  end)
end)
