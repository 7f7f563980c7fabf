---@meta kperf.native.user_object

--- A section of variables lists them.
---@class kperf.native.UserMap
---@field kind string as libbpf names it, such as "percpu_hash"
---@field fd integer once it is loaded
---@field key_size integer
---@field value_size integer for one CPU
---@field key_type integer 0 if it has none
---@field value_type integer
---@field is_section boolean
---@field is_constant boolean
---@field [integer] { name: string, type: integer, offset: integer }

--- See host/bpf/user_object.h.
---@class kperf.native.UserObject: userdata
---@field programs fun(self: kperf.native.UserObject): table<string, { section: string, fd: integer }>
---@field maps fun(self: kperf.native.UserObject): table<string, kperf.native.UserMap>
---@field fd fun(self: kperf.native.UserObject, map: string): integer
---@field types fun(self: kperf.native.UserObject): string? its BTF
---@field write fun(self: kperf.native.UserObject, section: string, offset: integer, bytes: string)
---@field leave_out fun(self: kperf.native.UserObject, program: string)
---@field load fun(self: kperf.native.UserObject)
---@field attach fun(self: kperf.native.UserObject, program: string): boolean false if its section names no place
---@field attach_usdt fun(self: kperf.native.UserObject, program: string, file: integer, provider: string, name: string)
---@field detach fun(self: kperf.native.UserObject)
---@field close fun(self: kperf.native.UserObject)

local M = {}

---@param path string
---@return kperf.native.UserObject
function M.open(path) end

return M
