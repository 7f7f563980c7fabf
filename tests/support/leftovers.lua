-- What a host could leave in the kernel.
local ffi = require("ffi")
local support = require("support")

local M = {}

-- busted loads this anew for each file.
pcall(ffi.cdef, 'long bpf_call(long, long, void *, long) __asm__("syscall");')

local SYS_BPF = ({ x86_64 = 321, aarch64 = 280 })[support.arch]
local GET_NEXT_ID = { prog = 11, map = 12, link = 31 }

-- All the machine's BPF programs, maps and links, as keys such as "map 12".
function M.bpf_objects()
  local objects = {}
  for kind, command in pairs(GET_NEXT_ID) do
    local request = ffi.new("uint32_t[3]")
    while ffi.C.bpf_call(SYS_BPF, command, request, 12) == 0 do
      objects[kind .. " " .. request[1]], request[0] = true, request[1]
    end
  end
  return objects
end

-- Those that a process has open, likewise. It should be stopped.
function M.bpf_objects_of(pid)
  local objects, directory = {}, ("/proc/%d/fdinfo/"):format(pid)
  for _, fd in ipairs(support.list(directory)) do
    local _, text = pcall(support.read, directory .. fd)
    for kind, id in ("\n" .. (text or "")):gmatch("\n(%a+)_id:%s*(%d+)") do
      objects[kind .. " " .. id] = GET_NEXT_ID[kind] and true
    end
  end
  return objects
end

-- The mounts, cgroups and probe events, as text. It holds still only in the guest.
function M.settings()
  local line = [[
    cat /proc/$PPID/mountinfo /proc/cgroups; ls -R /sys/fs/cgroup /sys/fs/bpf
    unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing && cd /sys/kernel/tracing &&
      cat dynamic_events set_event']]
  return support.output({ "sh", "-c", line })
end

return M
