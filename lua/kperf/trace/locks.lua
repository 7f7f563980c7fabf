--- A row for each wait for a contended lock: see [locks](system-tools.md#locks).
local bpf = require("kperf.bpf")
local check = require("kperf.check")
local errors = require("kperf.errors")
local kperf = require("kperf")
local probed = require("kperf.trace.probed")
local units = require("kperf.internal.units")
local uv = require("luv")

local M = {}

local COLUMNS = {
  "dur",
  "pid",
  "tid",
  "comm",
  "lock",
  "addr",
  "type",
  "holder_tid",
  "holder_comm",
  "stack",
  "holder_stack",
}
local FIELDS = { "began", "dur", "addr", "type", "holder_tid", "holder_comm", "stack", "holder_stack" }

-- In each of its two roles, a thread's stack is taken after a pause, and else only now and then.
local PAUSE_NS, STACK_EVERY_NS = 1e6, 10e6

--- Gives a test for probes: whether the current thread's stack is due.
---@param wanted boolean
---@return fun(now: integer): boolean
---@return kperf.bpf.PerThread
local function stack_budget(wanted)
  local latest = bpf.per_thread({ types = { value = { asked = "int", taken = "int" } } })
  return function(now)
    if not wanted then
      return false
    end
    local last = latest:get()
    if last and now - last.asked < PAUSE_NS and now - last.taken < STACK_EVERY_NS then
      latest:set({ asked = now, taken = last.taken })
      return false
    end
    latest:set({ asked = now, taken = now })
    return true
  end,
    latest
end

-- Where the field of a lock goes on into the lock itself: in glibc, libstdc++, libc++, Rust and the kernel.
-- stylua: ignore
local INSIDES = {
  "%.__data%f[.|]", "%.__u%f[.|]", "%._M_", "%.__m_", "%.inner%.futex%.", "%.inner%.state%.",
  "%.rlock%.", "%.raw_lock%.", "%.owner%.counter$", "%.count%.counter$",
}

--- The variable that a lock is, or the path to it: `store.items` for the field `Store.items.inner.futex.v`.
---@param variable string
---@param field string
---@return string
local function name_of(variable, field)
  for _, inside in ipairs(INSIDES) do
    field = field:gsub(inside .. (inside:sub(-1) == "$" and "" or ".*"), "")
  end
  return variable .. (field:match("^[^.]*(%.[^|]*)$") or "")
end

---@param rows kperf.Table
---@return kperf.Table
local function with_names(rows)
  local names = {}
  return rows:with("lock", function(row)
    local variable, field = row.data_symbol, row.data_field or ""
    if variable then
      names[variable] = names[variable] or {}
      names[variable][field] = names[variable][field] or name_of(variable, field)
    end
    return variable and names[variable][field]
  end)
end

-- See futex(2).
local WAIT, WAKE, LOCK_PI, UNLOCK_PI, WAIT_BITSET, WAKE_BITSET, LOCK_PI2 = 0, 1, 6, 7, 9, 10, 13
local COMMAND_MASK, PRIVATE, EAGAIN = 0x7f, 0x80, 11
local RELEASE_SLOTS, ID_STRIDE = 8191, 1021
-- In place of a time, for a call that wakes waiters.
local WAKING = 0
local LONG_HOLD_NS = 100e3

--- Whether a futex's expected value says "locked, with waiters". That is 2 or 3 in glibc, Rust and Go, and one
--- of the top bits in robust mutexes, musl and Rust's RwLock. Conditions, semaphores and joins wait for a
--- count or a tid, and Rust parks a thread on -1.
---@param value integer 32 bits, signed
---@return boolean
local function means_contended(value)
  return value == 2 or value == 3 or value < -1 or value >= 2 ^ 30
end

-- See library/std/src/sys/sync/rwlock/futex.rs.
local RUST_COUNT_MASK, RUST_MOST_READERS, PAGE_SIZE = 2 ^ 30 - 1, 4096, 4096

--- A writer of Rust's RwLock waits on a count, which follows the state: "locked, and writers wait".
---@param addr any
---@return boolean
local function follows_rust_rwlock(addr)
  if addr % PAGE_SIZE == 0 then
    return false
  end
  local state = bpf.cast("int *", addr - 4)[0]
  local holders = bit.band(state, RUST_COUNT_MASK)
  return state < 0 and (holders == RUST_COUNT_MASK or holders > 0 and holders < RUST_MOST_READERS)
end

-- A count can be 2 or 3 as well, and then the stack tells.
local NO_LOCKS =
  { "pthread_cond_", "Condvar", "sem_wait", "pthread_barrier_", "pthread_join", "pthread_clockjoin" }

---@param rows kperf.Table
---@return kperf.Table
local function without_conditions(rows)
  for _, name in ipairs(NO_LOCKS) do
    rows = rows:where({ stack = { except = { match = name } } })
  end
  return rows
end

--- How much of a wait fell between a release and the one before it.
---@param release table
---@param wait table
---@return integer share negative if the release is of another lock, or came before the wait
local function share_of(release, wait)
  if release.addr ~= wait.addr or release.pid ~= bpf.pid() then
    return -1
  end
  return release.time - math.max(release.previous, wait.began)
end

--- A lock that is not contended makes no system call. Its holder shows as it unlocks and wakes a waiter.
---@param on kperf.trace.On
---@param out kperf.bpf.Stream
---@param min_dur number
---@param wants_stacks boolean
---@return kperf.trace.Probed
local function trace_futexes(on, out, min_dur, wants_stacks)
  local calls, room = bpf.per_thread(), { max_keys = RELEASE_SLOTS }
  local releases, long_holds = bpf.map({ "slot" }, room), bpf.map({ "slot" }, room)
  local holder_stacks = bpf.map({ "slot" }, room)
  local is_waiters_due, waiters = stack_budget(wants_stacks)
  local is_holders_due, holders = stack_budget(wants_stacks)

  -- Locks come and go, so they share a fixed number of entries.
  local function slot_of(addr, id)
    return tonumber((addr / 4 + id * ID_STRIDE) % RELEASE_SLOTS)
  end

  --- The release that ended most of a wait. Those who queued behind a long hold wake each other in turn, so
  --- the latest is often a fellow waiter's, and each passes the long one on to the next.
  local function release_for(wait)
    local slot = slot_of(wait.addr, bpf.pid())
    local latest = releases:get(slot)
    local share = latest and share_of(latest, wait) or -1
    if not latest or share < 0 then
      return nil
    end
    local long = latest.previous > wait.began and long_holds:get(slot)
    if long and share_of(long, wait) > share then
      return long
    elseif share >= LONG_HOLD_NS then
      long_holds:set(slot, latest)
    end
    return latest
  end

  on("tracepoint:syscalls:sys_enter_futex", function(e)
    local command, addr = bit.band(e.op, COMMAND_MASK), bpf.cast("uint64_t", e.uaddr)
    local value = bpf.cast("int", e.val)
    local is_wait = (command == WAIT or command == WAIT_BITSET) and means_contended(value)
    if not is_wait and e.op == WAIT_BITSET + PRIVATE and value >= 0 and follows_rust_rwlock(addr) then
      calls:set({ began = bpf.now(), addr = addr, lock = addr - 4 })
    elseif is_wait or command == LOCK_PI or command == LOCK_PI2 then
      calls:set({ began = bpf.now(), addr = addr, lock = addr })
    elseif command == WAKE or command == WAKE_BITSET or command == UNLOCK_PI then
      calls:set({ began = WAKING, addr = addr, lock = addr })
    end
  end)

  -- Under contention most unlocks find nobody asleep, so the holder is noted only as it wakes someone.
  on("rawtp:sched_waking", function()
    local call = calls:get()
    if call and call.began == WAKING then
      local now, slot = bpf.now(), slot_of(call.addr, bpf.pid())
      local last = releases:get(slot)
      releases:set(slot, {
        time = now,
        previous = last and last.addr == call.addr and last.time or 0,
        addr = call.addr,
        pid = bpf.pid(),
        tid = bpf.tid(),
        comm = bpf.comm(),
      })
      calls:set(nil)
      if is_holders_due(now) then
        holder_stacks:set(slot_of(call.addr, bpf.tid()), { time = now, stack = bpf.ustack() })
      end
    end
  end, { any_task = false })

  on("tracepoint:syscalls:sys_exit_futex", function(e)
    local wait = calls:take()
    local now = wait and wait.began ~= WAKING and e.ret ~= -EAGAIN and bpf.now()
    if not now or now - wait.began < min_dur then
      return
    end
    local release, tid, comm, stack = release_for(wait), nil, nil, nil
    if release then
      local taken = wants_stacks and holder_stacks:get(slot_of(wait.addr, release.tid))
      tid, comm, stack =
        release.tid, release.comm, taken and taken.time == release.time and taken.stack or nil
    end
    out:emit(
      wait.began,
      now - wait.began,
      wait.lock,
      "futex",
      tid,
      comm,
      is_waiters_due(now) and bpf.ustack() or nil,
      stack
    )
  end)

  return {
    stream = out,
    maps = { calls, releases, long_holds, holder_stacks, waiters, holders },
    refine = function(rows)
      return with_names(wants_stacks and without_conditions(rows) or rows)
    end,
  }
end

-- By the LCB_F_ flags of include/trace/events/lock.h.
local SPIN, READ, WRITE, RT, PERCPU, MUTEX = 1, 2, 4, 8, 16, 32
local KERNEL_TYPES = {
  [0] = "semaphore",
  [SPIN] = "spinlock",
  [SPIN + READ] = "rwlock:read",
  [SPIN + WRITE] = "rwlock:write",
  [READ] = "rwsem:read",
  [WRITE] = "rwsem:write",
  [RT] = "rtmutex",
  [PERCPU + READ] = "percpu:read",
  [PERCPU + WRITE] = "percpu:write",
  [MUTEX] = "mutex",
  [MUTEX + SPIN] = "mutex",
}

--- The task that holds a mutex, or a semaphore for writing. The low bits of `owner` are flags.
---@param lock any
---@param flags integer
---@return any
local function owner_of(lock, flags)
  local owner = 0
  if bit.band(flags, MUTEX) ~= 0 then
    owner = bpf.cast("struct mutex *", lock).owner.counter
  elseif flags == READ or flags == WRITE then
    owner = bpf.cast("struct rw_semaphore *", lock).owner.counter
    owner = owner % 2 == 0 and owner or 0
  end
  return bpf.cast("struct task_struct *", owner - owner % 8)
end

---@param on kperf.trace.On
---@param out kperf.bpf.Stream
---@param min_dur number
---@param wants_stacks boolean
---@return kperf.trace.Probed
local function trace_kernel(on, out, min_dur, wants_stacks)
  if not bpf.has_field("rawtp:contention_begin", "arg1") then
    local cause = "tracing the kernel's locks needs Linux 5.19 or later, and this is %s"
    errors.raise(
      "unsupported",
      cause:format(uv.os_uname().release),
      "`offcpu` shows the waits for those that sleep"
    )
  end
  local waits = bpf.per_thread()
  local is_due, waiters = stack_budget(wants_stacks)

  -- A mutex begins twice, to spin and to sleep, and a wait can have others within it. The outermost counts.
  on("rawtp:contention_begin", function(e)
    if not waits:get() then
      local owner = owner_of(e.arg1, e.arg2)
      local tid, comm = owner and bpf.tid(owner) or 0, owner and owner.comm or ""
      waits:set({
        began = bpf.now(),
        addr = bpf.cast("uint64_t", e.arg1),
        flags = e.arg2,
        tid = tid,
        comm = comm,
      })
    end
  end, { any_task = false })

  on("rawtp:contention_end", function(e)
    local wait = waits:get()
    if wait and wait.addr == bpf.cast("uint64_t", e.arg1) then
      local now, is_known = bpf.now(), wait.comm ~= ""
      waits:set(nil)
      if now - wait.began >= min_dur then
        local tid, comm = is_known and wait.tid or nil, is_known and wait.comm or nil
        local type = KERNEL_TYPES[wait.flags] or "other"
        out:emit(
          wait.began,
          now - wait.began,
          wait.addr,
          type,
          tid,
          comm,
          is_due(now) and bpf.stack() or nil,
          nil
        )
      end
    end
  end, { any_task = false })

  return { stream = out, maps = { waits, waiters }, refine = with_names }
end

local open = probed.register("locks", {
  columns = COLUMNS,
  units = { dur = "ns" },
  options = {
    kernel = check.boolean,
    stack = check.boolean,
    min_dur = units.duration_text,
    symbols = check.string,
  },
  attach = function(on, options, target)
    local stack = options.kernel and "stack" or "ustack"
    local types =
      { addr = "data", type = "text(16)", holder_comm = "text(64)", stack = stack, holder_stack = stack }
    local out = bpf.stream(FIELDS, { target = target, types = types, symbols = options.symbols })
    local trace = options.kernel and trace_kernel or trace_futexes
    return trace(on, out, kperf.ns(options.min_dur or "0s"), options.stack ~= false)
  end,
})

---@class kperf.LockOptions: kperf.SourceOptions
---@field kernel? boolean the kernel's locks, in place of the program's
---@field stack? boolean default: true
---@field min_dur? string drop shorter waits, in the kernel
---@field symbols? string a directory with more debug files

--- Opens a source with `time dur pid tid comm lock addr type holder_tid holder_comm stack holder_stack`.
---@param options? kperf.LockOptions
---@return kperf.Source
function M.open(options)
  return open(options)
end

return M
