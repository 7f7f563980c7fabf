--- Probe points that only DWARF knows: source lines, and inlined calls.
local errors = require("kperf.errors")
local files = require("kperf.internal.bpf.points.files")

local M = {}

---@param file kperf.bpf.File
---@param vaddrs integer[]
---@param name string
---@param inlined? string
---@return kperf.bpf.Place[]
local function places_at(file, vaddrs, name, inlined)
  local places, seen = {}, {}
  for _, vaddr in ipairs(vaddrs) do
    local func = not seen[vaddr] and file.code:function_at(vaddr)
    seen[vaddr] = true
    if func then
      table.insert(places, {
        kind = "uprobe",
        name = ("uprobe:%s:%s"):format(file.path:match("[^/]*$"), name),
        abi = file.is_go and "go" or nil,
        file = file,
        func = func,
        offset = vaddr - func.vaddr,
        inlined = inlined,
        is_in_source = true,
        sites = {},
      })
    end
  end
  return places
end

--- The inlined calls of a function.
---@param file kperf.bpf.File
---@param name string
---@return kperf.bpf.Place[]
function M.inlined_calls(file, name)
  local types, bare = files.types(file), name:match("([^:]*)$")
  return places_at(file, types and types.native.inlined_calls(bare) or {}, name, bare)
end

--- The places of a line: one for each copy that the compiler has made of its function.
---@param found kperf.bpf.File[]
---@param path string
---@param line integer
---@return kperf.bpf.Place[]
function M.line(found, path, line)
  local places, has_types, following = {}, false, 0
  for _, file in ipairs(found) do
    local types = files.types(file)
    if types then
      local vaddrs, nearest = types.native.line_sites((path:gsub("^%./", "")), line)
      has_types, following = true, nearest > 0 and nearest or following
      for _, place in ipairs(places_at(file, vaddrs, ("%s:%d"):format(path, line))) do
        table.insert(places, place)
      end
    end
  end
  if not has_types then
    local cause = ("%s has no debug information, so its lines cannot be found"):format(found[1].path)
    errors.raise("not_found", cause, "build it with -g, or install its debug symbols")
  elseif #places == 0 then
    errors.raise(
      "not_found",
      ("%s has no code for %s:%d"):format(found[1].path, path, line),
      following > 0 and ("the next line with a statement is %d"):format(following)
        or "check the file's name and the line"
    )
  end
  return places
end

return M
