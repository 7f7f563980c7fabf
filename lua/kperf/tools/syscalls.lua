--- Shows the time that system calls take: by name, process and stack.
local DECODED = { "path", "path2", "ip_address", "port" }

require("kperf.tool").trace({
  kind = "syscalls",
  noun = "call",
  about = "Traces system calls, and sums up their time.",
  examples = [[
   kperf-lua syscalls -- make
   kperf-lua syscalls -p 1234 -d 10s -e futex -e 'epoll*' -o waits.svg
   kperf-lua syscalls -a -I 1s --no-stack --by comm --by syscall
   kperf-lua syscalls -p 1234 --list --min-dur 10ms]],
  options = {
    names = { short = "e", list = true, metavar = "NAME", help = "Only these calls; * matches several." },
  },
  sections = {
    { title = "Calls", by = "syscall" },
    { title = "Errors", by = { "errno", "syscall" }, where = { errno = { match = "" } } },
  },
  listed = { "syscall", "ret", "errno", "unfinished", "args" },
  to_list = require("kperf.trace.arguments").with_args,
  -- Arguments are read only if something will show or keep them.
  source_options = function(tool, given)
    local options = tool.options
    local is_wanted, by = options.list or options.output[1], " " .. table.concat(options.by, " ") .. " "
    for _, name in ipairs(DECODED) do
      is_wanted = is_wanted or tool.only[name] or by:find(" " .. name .. " ")
    end
    given.decode = is_wanted and not tool.recording or nil
  end,
})
