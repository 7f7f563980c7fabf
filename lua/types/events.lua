---@meta kperf.native.events

--- An event on one PMU. A configuration of 2^53 or more is a `uint64_t`.
---@class kperf.native.Encoding
---@field pmu string
---@field uncore boolean
---@field cpus? string the only CPUs that it opens on
---@field type integer
---@field config integer
---@field config1 integer
---@field config2 integer
---@field period? integer
---@field freq? integer
---@field bp_type integer
---@field precise_ip integer
---@field exclude_user boolean
---@field exclude_kernel boolean
---@field exclude_hv boolean
---@field exclude_host boolean
---@field exclude_guest boolean
---@field pinned boolean

--- See host/perf/events/event.h.
---@class kperf.native.Event
---@field name string
---@field tracepoint? string
---@field unit? string
---@field scale number
---@field snapshot boolean
---@field [integer] kperf.native.Encoding

local M = {}

---@param spec string
---@return kperf.native.Event
function M.parse(spec) end

--- Opens the event on this thread and closes it again, or raises the kernel's refusal.
---@param spec string
function M.try_open(spec) end

--- How many general-purpose counters the kernel lets one group have, up to `most`; 0 if it cannot tell.
---@param most integer
---@return integer
function M.count_counters(most) end

--- The text of a tracepoint's `format` file.
---@param spec string
---@return string
function M.format(spec) end

---@param pattern string such as "sched:*"
---@return string[]
function M.tracepoints(pattern) end

--- All tracepoints whose ids can be read.
---@return string[] names
---@return integer[] ids
function M.tracepoint_ids() end

--- The hardware, software and cache events that Linux names.
---@return string[]
function M.generic() end

--- This CPU's events in libpfm4; nothing without the library.
---@return string[]? names
---@return string[] descriptions
---@return table<string, integer> configs by name, of those that need no further masks
function M.vendor() end

---@param name string a name, one without its index, a shell pattern, or "cpu" for the cores'
---@return string[]
function M.pmus(name) end

---@param pmu string
---@return string[]
function M.aliases(pmu) end

--- Whether all of an identifier matches a POSIX extended regular expression; nil if that is not one.
---@param pattern string
---@param identifier string
---@return boolean?
function M.matches(pattern, identifier) end

--- Where a CPU lies: see host/perf/events/topology.h.
---@param cpu integer
---@return { cpu: integer, core: integer, cluster: integer, socket: integer, node: integer }
function M.locate(cpu) end

--- What goes before "/sys/...": see host/perf/events/machine.h.
---@return string
function M.root() end

---@param root string?
function M.set_root(root) end

return M
