--- Shows which lines and instructions of a function cost the most.
local annotate = require("kperf.annotate")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Samples a target, and lists one function's source lines and instructions with their samples.",
  examples = [[
   kperf-lua annotate -- ./server --port 8080
   kperf-lua annotate parse_request -p 1234 -d 10s --show lines
   kperf-lua annotate 'Cache::lookup' -i perf.data --all
   kperf-lua annotate hash_probe --spe --weight latency -- ./join]],
  shared = "event hz period runtimes only output source",
  options = {
    func = { position = 1, metavar = "FUNCTION", help = "The function to list (default: the hottest)." },
    module = { metavar = "NAME", help = "Only its copy in this module, such as libc.so.6." },
    show = { choices = { "both", "lines", "instructions" }, default = "both", help = "What to list." },
    context = {
      type = "integer",
      min = 0,
      default = 3,
      metavar = "N",
      help = "Lines and instructions around a sample.",
    },
    all = { default = false, help = "List every instruction." },
    spe = { default = false, help = "Use Arm's SPE, and give each instruction's mean latency." },
    symbols = { metavar = "DIR", help = "A directory with more binaries and debug files, for a .db too." },
    weight = { metavar = "COLUMN", help = "What the percentages add up, such as latency." },
  },
})
local options = tool.options
if options.show == "lines" then
  tool:refuse("all", "with --show lines")
elseif options.show == "instructions" and options.all then
  tool:refuse("context", "on all instructions")
end

local source_options = options.spe and tool:spe_options() or tool:sample_options(true)
if tool.recording and tool.recording:info().format == "db" then
  source_options.symbols = nil -- a .db has its names, and needs the binaries only for their instructions
end
tool:refuse(options.spe and "runtimes" or "", "with --spe")
-- Only a runtime's functions need stacks.
source_options.runtimes = nil
local open = options.spe and kperf.spe
  or (tool.recording or not options.runtimes) and kperf.sample
  or require("kperf.top").sample
local source = open(source_options)
if options.weight then
  -- A mistake in it should show before the run, not after it.
  source:peek():head(0):sum(options.weight)
end
local samples = kperf.tool.of_one_event((tool:collect(source)))
-- The error for no samples would else hide its cause.
tool:warn_unmatched()
local in_module = samples:where({ module = options.module })
if #in_module == 0 and #samples > 0 then
  local modules = {}
  for row in samples:top("module"):rows() do
    modules[#modules + 1] = row.module
  end
  require("kperf.errors").unknown("sampled module", options.module, modules, "not_found")
end

local rows, name, is_script = annotate.find(in_module, options.func)
print(
  ("%s: %s of %s samples\n"):format(
    kperf.printable(name),
    kperf.tool.amount(#rows),
    kperf.tool.amount(#samples)
  )
)
if options.show ~= "instructions" then
  local lines = annotate.lines(
    rows,
    { weight = options.weight, context = options.context, script = is_script, symbols = options.symbols }
  )
  print(annotate.format(lines))
elseif is_script then
  tool:refuse("show", "on a script function, which has only lines")
end
if options.show ~= "lines" and not is_script then
  local instructions = annotate.instructions(rows, { weight = options.weight, symbols = options.symbols })
  io.write(annotate.format(instructions, { context = not options.all and options.context or nil }))
end
