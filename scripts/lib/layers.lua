--- Checks what the modules of lua/kperf require: layers.lua FILE...
--- It prints each require that leads to a higher layer, that closes a cycle, or that is lazy outside
--- an entry point, and then fails.

--- Lowest first. A name stands for a module and all below it; the longest that matches counts, and one
--- that ends in "!" stands for that module alone. Modules of one layer may require each other, without cycles.
-- stylua: ignore
local LAYERS = {
  { "errors", "check", "internal.units", "internal.handle", "internal.address", "internal.cleanup",
    "internal.contents", "internal.list_directory", "internal.merged", "internal.intrinsics", "internal.types" },
  { "internal.run", "conditions" },
  { "internal.packages", "internal.options", "internal.target" },
  { "internal.table.schema", "internal.formats" },
  { "internal.export!" },
  { "internal.table" },
  { "internal.directory", "cpus", "internal.symbols", "internal.listing", "internal.screen",
    "internal.struct_layout" },
  { "internal.db" },
  { "internal.export", "internal.sql" },
  { "internal.source" },
  { "internal.spe" },
  { "internal.recording", "internal.sample", "internal.count", "spe!" },
  { "internal.trace.ring" },
  { "internal.bpf", "bpf" },
  { "internal.trace", "trace.arguments" },
  { "internal.trigger", "internal.serve", "internal.annotate", "internal.prompt" },
  { "!" },
  { "", "internal.tool", "internal.verify" },
  { "tools", "internal.main" },
}

--- Where a require may wait for its first use, so that a script loads only what it calls.
-- stylua: ignore
local ENTRY_POINTS = {
  "", "bpf", "internal.main", "internal.table", "internal.source.registry", "tool", "internal.tool",
  -- Recording and `keep`, with the file formats, which most runs do without.
  "internal.source",
  -- The tables of CPUs and events, which the default event and the software counters do without.
  "internal.sample", "internal.directory", "internal.directory.lookup", "internal.directory.model",
  "internal.directory.plan",
}

---@param path string such as "lua/kperf/internal/run/init.lua"
---@return string name such as "internal.run"; "" for kperf itself
local function module_of(path)
  return (path:gsub("^.-lua/kperf/", ""):gsub("/?init%.lua$", ""):gsub("%.lua$", ""):gsub("/", "."))
end

---@param name string
---@return integer? layer nil for a private module that has none
local function layer_of(name)
  local found, longest = nil, -1
  for layer, members in ipairs(LAYERS) do
    for _, member in ipairs(members) do
      local covers = member == name .. "!"
        or (name .. "."):sub(1, #member + 1) == member .. "."
        or member == "" and not name:find("^internal%.")
      if covers and #member > longest then
        found, longest = layer, #member
      end
    end
  end
  return found
end

---@alias layers.Require { name: string, where: string, is_lazy: boolean }

---@param path string
---@return layers.Require[]
local function requires_of(path)
  local found, number = {}, 0
  for line in io.lines(path) do
    number = number + 1
    for name in line:gsub("^%s*%-%-.*", ""):gmatch('require%("(kperf[%w_.]*)"%)') do
      if not name:find("^kperf%.native%.") then
        local where = ("%s:%d"):format(path, number)
        table.insert(found, { name = name:sub(7), where = where, is_lazy = line:find("^%s") ~= nil })
      end
    end
  end
  return found
end

local has_findings = false

---@param where string
---@param text string
local function report(where, text)
  print(where .. ": " .. text)
  has_findings = true
end

---@param name string
---@return string
local function shown(name)
  return name == "" and "kperf" or "kperf." .. name
end

---@type table<string, layers.Require[]>, string[], table<string, true>
local graph, names, may_be_lazy = {}, {}, {}
for _, name in ipairs(ENTRY_POINTS) do
  may_be_lazy[name] = true
end
for i, path in ipairs(arg) do
  local name = module_of(path)
  local layer = layer_of(name)
  names[i], graph[name] = name, requires_of(path)
  if not layer then
    report(path, "has no layer: give it one in scripts/lib/layers.lua")
  end
  for _, required in ipairs(graph[name]) do
    if layer and (layer_of(required.name) or 0) > layer then
      report(required.where, ("requires %s, of a higher layer"):format(shown(required.name)))
    elseif required.name == "" and name:find("^internal%.") and name ~= "internal.main" then
      report(required.where, "requires kperf, which is for scripts and libraries")
    elseif required.is_lazy and not may_be_lazy[name] and not name:find("^tools%.") then
      report(
        required.where,
        ("requires %s lazily: do so at the top of the file"):format(shown(required.name))
      )
    end
  end
end

-- A depth-first search, in which a module that is met again while it is on the path closes a cycle.
local path, on_path, visited = {}, {}, {}

---@param name string
local function visit(name)
  table.insert(path, shown(name))
  visited[name], on_path[name] = true, #path
  for _, required in ipairs(graph[name] or {}) do
    if on_path[required.name] then
      report(required.where, "closes a cycle: " .. table.concat(path, " > ", on_path[required.name]))
    elseif not visited[required.name] then
      visit(required.name)
    end
  end
  table.remove(path)
  on_path[name] = nil
end

for _, name in ipairs(names) do
  if not visited[name] then
    visit(name)
  end
end
os.exit(has_findings and 1 or 0)
