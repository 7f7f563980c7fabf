-- Pins the tools' options, and the libraries that the manual offers. A release may add to these lists,
-- and never take away.
local kperf = require("kperf")
local support = require("support")

local SAMPLING = "-e,--event -F,--hz -c,--period -o,--output --symbols "
local TRACING =
  "--by -I,--interval -l,--list -m,--min-dur --only -o,--output --ring --no-stack --symbols -n,--top "
local SPE = "-e,--event --midr --min-latency -o,--output -c,--period --physical --symbols -n,--top "

local TOOLS = {
  annotate = SAMPLING .. "FUNCTION --all --context --module --show --spe --weight",
  block = TRACING,
  c2c = SPE .. "--line-size --readonly",
  diff = SAMPLING .. "BEFORE AFTER --by --each -r,--repeat --stack -n,--top",
  doctor = "--json",
  faults = TRACING,
  files = TRACING,
  list = "WORD --cpu -k,--kind --load -o,--output -u,--unavailable -v,--verbose",
  offcpu = TRACING .. "--kernel-stack",
  profile = SAMPLING .. "--by --inclusive --stack -n,--top --wall",
  serve = "-e,--event --host -F,--hz --load --max-duration --max-profiles --max-series "
    .. "-M,--metrics --per --port --window",
  show = "TOOL",
  slow = "FILE:FUNCTION --from -F,--hz -o,--output --over --symbols --to -n,--top",
  spe = SPE .. "--branches --by --loads --stores",
  stat = "--backend --csv -e,--event -I,--interval -j,--json -M,--metrics -o,--output -r,--repeat -x,--separator "
    .. "--per --per-cgroup --per-core --per-cpu --per-node --per-process --per-socket --per-thread",
  syscalls = TRACING .. "-e,--names",
  test = "PATH --filter --format",
  top = SAMPLING .. "--by --inclusive -I,--interval --stack -n,--top -w,--window",
  topdown = "-l,--level --load -o,--output --tree",
  when = "CONDITION --after --again --before --cooldown --every --files --hold --limit --memory -o,--output "
    .. "--per --record -n,--top",
}

local LIBRARIES = {
  annotate = "find lines instructions format",
  ["bpf.points.listing"] = "is_point table print",
  check = "refuse boolean number string table func c_string integer one_of list_of sorted_keys options",
  compare = "samples",
  count = "PER check_per check_every open open_with_plan",
  ["count.lines"] = "keys mean of",
  ["count.report"] = "text csv json",
  ["count.stored"] = "per_of plan hide_others can_add_up",
  ["directory.health"] = "summary examine",
  ["directory.spelling"] = "split modifiers modified members matches",
  ["directory.topdown"] = "tree dominant_path report",
  errors = "new raise is is_users nearest unknown",
  outputs = "open",
  slow = "check_over explain",
  ["source.sampled"] = "open of_one_event",
  spe = "available",
  ["spe.hotspots"] = "accesses tlb_misses mispredictions",
  ["spe.sharing"] = "find",
  ["spe.tool"] = "options collect show",
  ["table.cell"] = "is_identifier integer with_unit writer",
  testing = "run",
  top = "windows watch",
  ["trace.summary"] = "new",
  ["trace.tool"] = "run",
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

  it("has its libraries", function()
    for name, members in pairs(LIBRARIES) do
      for member in members:gmatch("%S+") do
        assert.is_not_nil(
          require(
            package.searchpath("kperf." .. name, support.root .. "/lua/?.lua") and "kperf." .. name
              or "kperf.internal." .. name
          )[member],
          name .. "." .. member
        )
      end
    end
  end)
end)
