---@meta kperf.native.ring

---@alias kperf.PlainFieldType "signed"|"unsigned"|"bool"|"address"|"text"|"bytes"|"ip"|"path"|"name"
---| "errno"
---| "task"
---| "goroutine"
---@alias kperf.FieldType kperf.PlainFieldType|"code"|"data"|"stack"|"kstack"|"ustack"

--- See host/sources/field.h.
---@class kperf.RingColumn
---@field name string
---@field type kperf.FieldType
---@field unit? string
---@field names? table<integer, string> for the type "name"
---@field field? string what a tracer's program calls it, if not `name`
---@field offset? integer in the record; a tracer's is found by the name
---@field size? integer
---@field missing? integer it is nil if the record's `missing` has any of these bits

--- See host/sources/trace/ring_source.h and tracer.h. A call may add to its list part.
---@class kperf.native.RingRequest
---@field columns kperf.RingColumn[]
---@field symbols? string
---@field tally? string
---@field ring? integer
---@field memory integer
---@field keep? integer
---@field settings? table<string, integer[]>
---@field events? table<string, "page-faults"|"minor-faults"|"major-faults"> by program
---@field unwanted? string[]
---@field maps? table<string, kperf.native.TracerMap> by name

--- A map to use in place of the program's own, or another size for its values.
---@alias kperf.native.TracerMap { fd: integer?, value_size: integer? }

--- What a program needs to test for a target: see bpf/scope.h.
---@class kperf.native.ScopeFacts
---@field map integer a descriptor, until the scope is closed
---@field tid_offset integer in the running kernel's task_struct
---@field comm_offset integer
---@field limits_cpus boolean

--- A share in a target's scope: see host/bpf/scope.h.
---@class kperf.native.Scope
---@field describe fun(self: kperf.native.Scope): kperf.native.ScopeFacts
---@field close fun(self: kperf.native.Scope)

---@class kperf.native.ring
---@field HEAD table<string, integer> the offsets of what every record begins with, by column
---@field HEAD_BYTES integer
---@field THREADS_OFFSET integer of the bits of threads in a scope's map
---@field CPUS_OFFSET integer of those of CPUs
local M = {}

---@param target kperf.native.Target
---@param request kperf.native.RingRequest
---@return kperf.Driver driver paused
---@return { ring: integer, state: integer, scope: integer } maps descriptors, until it is stopped
function M.open(target, request) end

---@param target kperf.native.Target
---@param request kperf.native.RingRequest
---@param object string
---@return kperf.Driver driver paused
---@return kperf.TracerDescriptors
function M.tracer(target, request, object) end

--- See host/sources/trace/user_ring.h.
---@param map integer
---@param request kperf.native.RingRequest
---@param target kperf.native.Target
---@return kperf.Driver
function M.user(map, request, target) end

--- The instructions of a function of bpf/library.bpf.c.
---@param name string
---@return string
function M.library(name) end

---@param target kperf.native.Target
---@return kperf.native.Scope
function M.scope(target) end

return M
