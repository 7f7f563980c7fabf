--- What the arguments of system calls mean: which ones the kernel's side reads, and how a listing shows them.
local bit = require("bit")
local ffi = require("ffi")

local M = {}

--- By the kinds of their arguments. A call that is not here shows three, as numbers.
local SIGNATURES = {
  ["path"] = "chdir chroot rmdir unlink acct swapoff",
  ["path hex"] = "stat lstat statfs utime utimes swapon umount2 memfd_create",
  ["path int"] = "truncate",
  ["path mode"] = "chmod creat mkdir",
  ["path access"] = "access",
  ["path int int"] = "chown lchown",
  ["path mode hex"] = "mknod",
  ["path open mode"] = "open",
  ["path hex size"] = "readlink listxattr llistxattr",
  ["path hex hex"] = "execve",
  ["path path2"] = "rename link symlink pivot_root removexattr lremovexattr",
  ["path path2 hex size"] = "getxattr lgetxattr setxattr lsetxattr",
  ["path path2 hex hex"] = "mount",
  ["path dir path2"] = "symlinkat",
  ["int path hex"] = "inotify_add_watch",
  ["dir path open mode"] = "openat",
  ["dir path hex size"] = "openat2 readlinkat",
  ["dir path mode"] = "mkdirat fchmodat mknodat",
  ["dir path mode at"] = "fchmodat2",
  ["dir path access"] = "faccessat",
  ["dir path access at"] = "faccessat2",
  ["dir path unlink"] = "unlinkat",
  ["dir path hex at"] = "newfstatat utimensat",
  ["dir path at hex hex"] = "statx",
  ["dir path hex hex at"] = "execveat name_to_handle_at",
  ["dir path int int at"] = "fchownat",
  ["dir path dir path2"] = "renameat",
  ["dir path dir path2 rename"] = "renameat2",
  ["dir path dir path2 at"] = "linkat",
  ["family socket int"] = "socket socketpair",
  ["int peer size"] = "connect bind",
  ["int new_peer hex"] = "accept getsockname getpeername",
  ["int new_peer hex cloexec"] = "accept4",
  ["int hex size msg peer size"] = "sendto",
  ["int hex size msg new_peer hex"] = "recvfrom",
  ["int message msg"] = "sendmsg",
  ["int new_message msg"] = "recvmsg",
  ["int hex size"] = "read write readv writev getdents64",
  ["int hex size size"] = "pread64 pwrite64 preadv pwritev fallocate",
  ["int size whence"] = "lseek",
  ["int size"] = "ftruncate",
  ["int mode"] = "fchmod",
  ["int hex size size hex"] = "preadv2 pwritev2",
  ["int int hex size"] = "sendfile",
  ["int hex int hex size hex"] = "splice copy_file_range",
  ["int size size int"] = "fadvise64",
  ["int int int hex size"] = "setsockopt",
  ["int int int hex hex"] = "getsockopt",
  ["int hex wait hex"] = "wait4",
  ["int signal"] = "kill tkill",
  ["int int signal"] = "tgkill",
  ["signal hex hex size"] = "rt_sigaction",
  ["int hex hex size"] = "rt_sigprocmask",
  ["int int hex hex"] = "prlimit64",
  ["int hex hex hex"] = "clock_nanosleep",
  ["hex futex int hex hex hex"] = "futex",
  ["hex size int"] = "poll madvise",
  ["hex size hex hex"] = "ppoll",
  ["int hex hex hex hex"] = "select pselect6",
  ["int int int hex"] = "epoll_ctl",
  ["hex hex hex hex hex"] = "clone",
  ["hex size size hex hex"] = "mremap",
  ["hex hex"] = "nanosleep",
  ["int"] = "close dup fsync fdatasync syncfs fchdir exit exit_group setuid setgid",
  ["int int"] = "dup2 listen shutdown flock",
  ["int int cloexec"] = "dup3",
  ["int int int"] = "fchown setresuid setresgid",
  ["int hex"] = "fstat fstatfs arch_prctl clock_gettime",
  ["int int hex"] = "fcntl",
  ["int hex hex"] = "ioctl",
  ["int hex int int"] = "epoll_wait epoll_pwait",
  ["hex"] = "brk pipe set_tid_address uname",
  ["hex cloexec"] = "pipe2",
  ["hex size"] = "munmap set_robust_list clone3 getcwd",
  ["hex size prot"] = "mprotect",
  ["hex size prot map int hex"] = "mmap",
  [""] = "getpid getppid gettid getuid geteuid getgid getegid sched_yield sync pause fork vfork",
}

---@type table<string, string[]>
local kinds_of = {}
for signature, names in pairs(SIGNATURES) do
  local kinds = {}
  for kind in signature:gmatch("%S+") do
    table.insert(kinds, kind)
  end
  for name in names:gmatch("%S+") do
    kinds_of[name] = kinds
  end
end

-- enum address_form of bpf/call_arguments.h
local ADDRESS_FORMS = { peer = 0, new_peer = 1, message = 2, new_message = 3 }

--- Which of a call's arguments the tracer reads, as `decodings` of bpf/call_arguments.h has it.
---@param name string?
---@return integer
function M.decoding(name)
  local entry = 0
  for position, kind in ipairs(kinds_of[name] or {}) do
    local form = ADDRESS_FORMS[kind]
    entry = entry + (form and position * 0x100 + form * 0x1000 or 0)
    entry = entry + (kind == "path" and position or kind == "path2" and position * 0x10 or 0)
  end
  return entry
end

--- Gives a function that spells a value as C does. `choices` name its bits under `mask`, and `bits` the others.
---@param prefix string
---@param bits string as in "READ=1 WRITE=2", in hexadecimal
---@param choices? table<integer, string>
---@param mask? integer
---@return fun(value: integer): string
local function flags(prefix, bits, choices, mask)
  local known = {}
  return function(value)
    if not known[value] then
      local choice = choices and choices[bit.band(value, mask or -1)]
      local words, rest =
        { choice and prefix .. choice }, choice and bit.band(value, bit.bnot(mask or -1)) or value
      for name, digits in bits:gmatch("(%S+)=(%x+)") do
        local flag = bit.tobit(tonumber(digits, 16))
        if bit.band(rest, flag) == flag then
          words[#words + 1], rest = prefix .. name, bit.bxor(rest, flag)
        end
      end
      words[#words + 1] = rest ~= 0 and ("%#x"):format(rest % 2 ^ 32) or nil
      known[value] = words[1] and table.concat(words, "|") or "0"
    end
    return known[value]
  end
end

local OPEN_BITS = "CREAT=40 EXCL=80 NOCTTY=100 TRUNC=200 APPEND=400 NONBLOCK=800 SYNC=101000 DSYNC=1000 "
  .. "ASYNC=2000 NOATIME=40000 CLOEXEC=80000 PATH=200000 "
  .. (
    jit.arch == "arm64" and "TMPFILE=404000 DIRECTORY=4000 NOFOLLOW=8000 DIRECT=10000 LARGEFILE=20000"
    or "TMPFILE=410000 DIRECT=4000 LARGEFILE=8000 DIRECTORY=10000 NOFOLLOW=20000"
  )

local SIGNALS = {}
for name in
  ([[HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU
  URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS]]):gmatch("%S+")
do
  table.insert(SIGNALS, "SIG" .. name)
end

-- stylua: ignore
local FUTEX_COMMANDS = {
  [0] = "WAIT", "WAKE", "FD", "REQUEUE", "CMP_REQUEUE", "WAKE_OP", "LOCK_PI", "UNLOCK_PI", "TRYLOCK_PI",
  "WAIT_BITSET", "WAKE_BITSET", "WAIT_REQUEUE_PI", "CMP_REQUEUE_PI", "LOCK_PI2",
}

--- The kinds that are an `int` in C.
---@type table<string, fun(value: integer): string>
local INT_FORMATS = {
  int = tostring,
  dir = function(value)
    return value == -100 and "AT_FDCWD" or tostring(value)
  end,
  mode = function(value)
    return ("%#o"):format(value % 0x10000)
  end,
  open = flags("O_", OPEN_BITS, { [0] = "RDONLY", "WRONLY", "RDWR" }, 3),
  cloexec = flags("O_", "NONBLOCK=800 CLOEXEC=80000"),
  access = flags("", "R_OK=4 W_OK=2 X_OK=1", { [0] = "F_OK" }),
  at = flags("AT_", "SYMLINK_NOFOLLOW=100 SYMLINK_FOLLOW=400 NO_AUTOMOUNT=800 EMPTY_PATH=1000"),
  unlink = flags("AT_", "REMOVEDIR=200"),
  rename = flags("RENAME_", "NOREPLACE=1 EXCHANGE=2 WHITEOUT=4"),
  whence = flags("SEEK_", "", { [0] = "SET", "CUR", "END", "DATA", "HOLE" }),
  wait = flags("", "WNOHANG=1 WUNTRACED=2 WCONTINUED=8 __WALL=40000000"),
  futex = flags("FUTEX_", "PRIVATE_FLAG=80 CLOCK_REALTIME=100", FUTEX_COMMANDS, 0x7f),
  signal = function(value)
    return SIGNALS[value] or tostring(value)
  end,
  prot = flags("PROT_", "READ=1 WRITE=2 EXEC=4", { [0] = "NONE" }),
  map = flags(
    "MAP_",
    "FIXED=10 ANONYMOUS=20 GROWSDOWN=100 DENYWRITE=800 LOCKED=2000 NORESERVE=4000 POPULATE=8000 "
      .. "STACK=20000 HUGETLB=40000 FIXED_NOREPLACE=100000",
    { "SHARED", "PRIVATE", "SHARED_VALIDATE" },
    3
  ),
  family = flags("AF_", "", { "UNIX", "INET", [10] = "INET6", [16] = "NETLINK", [17] = "PACKET" }),
  socket = flags("SOCK_", "NONBLOCK=800 CLOEXEC=80000", { "STREAM", "DGRAM", "RAW", [5] = "SEQPACKET" }, 0xf),
  msg = flags("MSG_", "OOB=1 PEEK=2 TRUNC=20 DONTWAIT=40 WAITALL=100 NOSIGNAL=4000 MORE=8000"),
}

---@param value any a `uint64_t`
---@return integer
local function int_of(value)
  return tonumber(ffi.cast("int32_t", value)) --[[@as integer]]
end

---@param row kperf.Row
---@param kind string
---@param value any a `uint64_t`
---@return string
local function format_argument(row, kind, value)
  local is_address = ADDRESS_FORMS[kind] ~= nil
  local text = (kind == "path" or is_address) and row.path or kind == "path2" and row.path2
  if INT_FORMATS[kind] then
    return INT_FORMATS[kind](int_of(value))
  elseif is_address and row.ip_address then
    return (row.ip_address:find(":") and "[%s]:%d" or "%s:%d"):format(row.ip_address, row.port)
  elseif text then
    return '"' .. text .. '"'
  end
  local is_decimal = kind == "size" or kind == "any" and value < 0x10000
  if is_decimal or value == 0 then
    return (tostring(ffi.cast("int64_t", value)):gsub("LL$", ""))
  end
  return "0x" .. bit.tohex(value):gsub("^0+", "")
end

local UNKNOWN = { "any", "any", "any" }
local O_CREAT, O_TMPFILE = 0x40, 0x400000
local GIVES_ADDRESS = { brk = true, mmap = true, mremap = true, shmat = true }

--- A result is an id or an address as often as an amount, so it has no separators.
---@param row kperf.Row
---@return string?
local function result_of(row)
  local ret = row.ret
  return ret and (GIVES_ADDRESS[row.syscall] and ret > 0 and "%#x" or "%d"):format(ret)
end

--- Adds `args`, such as `AT_FDCWD, "/etc/passwd", O_RDONLY`, to rows that are about to be printed, and spells `ret`.
---@param rows kperf.Table
---@return kperf.Table
function M.with_args(rows)
  local blank = not rows:has("path") and {}
  return rows:with("ret", result_of):with("args", function(row)
    local words, kinds = {}, kinds_of[row.syscall] or UNKNOWN
    for i, kind in ipairs(kinds) do
      local has_no_mode = kinds[i - 1] == "open"
        and bit.band(int_of(row["arg" .. i - 1]), O_CREAT + O_TMPFILE) == 0
      words[i] = not has_no_mode and format_argument(blank or row, kind, row["arg" .. i]) or nil
    end
    return table.concat(words, ", ")
  end)
end

return M
