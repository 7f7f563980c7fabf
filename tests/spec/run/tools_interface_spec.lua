-- Pins the tools' options, and the libraries that the manual offers. A release may add to these lists;
-- what it takes away needs an upgrade step in CHANGELOG.md.
local kperf = require("kperf")
local support = require("support")

local SAMPLING = "-e,--event -F,--hz -c,--period -o,--output --only --source --symbols "
local TRACING =
  "--by -I,--interval -l,--list -m,--min-dur --only -o,--output --ring --no-stack --symbols -n,--top "
local SPE = "-e,--event --midr --min-latency -o,--output -c,--period --physical --symbols -n,--top "

local TOOLS = {
  annotate = SAMPLING .. "FUNCTION --all --context --module --show --spe --weight",
  block = TRACING,
  branches = SAMPLING .. "--binary -j,--branch-filter --by --spe -n,--top",
  c2c = SPE .. "--line-size --readonly --window",
  diff = SAMPLING .. "BEFORE AFTER --by --each -r,--repeat --stack -n,--top --weight",
  doctor = "--json",
  faults = TRACING,
  files = TRACING,
  heap = "--by --leaks --method --only -o,--output -c,--period --ring --source --symbols -n,--top",
  list = "WORD --cpu -k,--kind --load -o,--output -u,--unavailable -v,--verbose",
  offcpu = TRACING .. "--kernel-stack",
  profile = SAMPLING .. "--by --inclusive --stack -n,--top --wall",
  serve = "-e,--event --host -F,--hz --load --max-duration --max-profiles --max-series "
    .. "-M,--metrics --per --port --window",
  show = "TOOL",
  slow = "FILE:FUNCTION --from -F,--hz -o,--output --over --spe --symbols --to -n,--top",
  spe = SPE .. "--branches --by --loads --stores",
  stat = "--backend --csv -e,--event -I,--interval -j,--json -M,--metrics -o,--output -r,--repeat -x,--separator "
    .. "--per --per-cgroup --per-cluster --per-core --per-cpu --per-node --per-process --per-socket --per-thread",
  syscalls = TRACING .. "-e,--names",
  test = "PATH --filter --format",
  top = SAMPLING .. "--by --inclusive -I,--interval --stack -n,--top -w,--window",
  topdown = "-l,--level --load -o,--output --tree",
  when = "CONDITION --after --again --before --cooldown --every --files --hold --limit --memory -o,--output "
    .. "--per --record -n,--top",
}

local LIBRARIES = {
  annotate = "find lines instructions format",
  check = "refuse boolean number string table func c_string integer one_of list_of sorted_keys options",
  compare = "samples is_recording",
  ["directory.health"] = "summary examine",
  ["directory.topdown"] = "tree dominant_path report",
  errors = "new raise is is_users nearest suggest unknown",
  heap = "live beside at peak sites growth summarize",
  slow = "check_over explain",
  spe = "available",
  ["spe.hotspots"] = "accesses tlb_misses mispredictions untyped layout has_accesses changes print_changes intervals",
  ["spe.sharing"] = "find",
  testing = "run",
  tool = "new trace count has_target events of_one_event show amount counted note matches probe_points "
    .. "run_file names text format",
  top = "windows watch",
  ["trace.summary"] = "new",
  ["trigger.archive"] = "open",
  ["trigger.expression"] = "compile",
  ["trigger.report"] = "headline print_change save",
  wall_clock = "combine open",
}

-- Fails unless each of `wanted` is a word of `text`.
local function lists_all(text, wanted, where)
  text = " " .. text:gsub("(%-%a), ", "%1,"):gsub("%s", " ") .. " "
  for word in wanted:gmatch("%S+") do
    assert.is_truthy(text:find(" " .. word .. " ", 1, true), where .. " lacks " .. word)
  end
end

describe("the interface", function()
  it("has the host's options", function()
    lists_all(support.output({ support.binary, "--help" }), "-- -e -p -t -G -a -C -i -d", "the host")
    assert.equal("kperf-lua " .. kperf.version .. "\n", support.output({ support.binary, "--version" }))
  end)

  it("has its tools, with their options", function()
    for tool, options in pairs(TOOLS) do
      lists_all(support.output({ support.binary, tool, "--help" }):match("\nOptions:(.-)\n\n"), options, tool)
    end
  end)

  it("has its libraries, each in the manual", function()
    local manual = support.read(support.root .. "/docs/libraries.md")
    for name, members in pairs(LIBRARIES) do
      assert.is_truthy(manual:find(('## `require("kperf.%s")`'):format(name), 1, true), name)
      for member in members:gmatch("%S+") do
        assert.is_function(require("kperf." .. name)[member], name .. "." .. member)
      end
    end
    assert.not_matches('require%("kperf%.internal', manual)
  end)

  it("is all that the bundled tools use", function()
    for _, name in ipairs(kperf.tool.names()) do
      local text = kperf.tool.text(name)
      assert.is_nil(text:match("kperf%.internal[%w_.]*") or text:match("kperf%.native[%w_.]*"), name)
    end
  end)
end)
