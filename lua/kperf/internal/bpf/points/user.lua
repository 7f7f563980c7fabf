--- Probe points in programs and libraries.
local closed = require("kperf.internal.bpf.points.closed")
local errors = require("kperf.errors")
local exits = require("kperf.internal.bpf.points.exits")
local files = require("kperf.internal.bpf.points.files")
local host = require("kperf.native.host")
local source = require("kperf.internal.bpf.points.source")
local uv = require("luv")
local wildcard = require("kperf.internal.bpf.points.wildcard")

local M = {}

--- Splits off the file, whose path may have colons too.
---@param text string
---@return string? file
---@return string rest
local function split_file(text)
  for colon in text:gmatch("():") do
    local status = text:find("/") and uv.fs_stat(text:sub(1, colon - 1))
    if status and status.type == "file" then
      return text:sub(1, colon - 1), text:sub(colon + 1)
    end
  end
  return text:match("^([^:]*):(.+)$")
end

--- Whether it is a part or a specialised copy of a function, with arguments of its own.
---@param func kperf.native.Function
---@return boolean
local function is_copy(func)
  local symbol = func.symbol or ""
  return (symbol:find("%.isra%.") or symbol:find("%.constprop%.") or symbol:find("%.part%.")) ~= nil
end

--- The functions called `name`, which is a pattern only if none has that very name.
---@param file kperf.bpf.File
---@param name string
---@param with_copies? boolean
---@return kperf.native.Function[]
local function functions_named(file, name, with_copies)
  local found = file.code:functions(wildcard.literal(name))
  local is_pattern = #found == 0 and wildcard.is_pattern(name)
  if is_pattern then
    found = file.code:functions(wildcard.for_shell(name))
  elseif not file.is_go then
    -- Its copies, and a template's instances.
    for _, func in ipairs(file.code:functions(wildcard.literal(name) .. "[.<]*")) do
      local rest = (func.name or ""):gsub("%[abi:[^]]*%]", ""):sub(#name + 1)
      found[#found + 1] = (not rest:find("^<") or rest:find("^%b<>$")) and func or nil
    end
  end
  local kept, by_vaddr, copy = {}, {}, nil
  -- Of several names for one function, the best known comes last.
  for i = #found, 1, -1 do
    local func = found[i]
    local is_cold = not file.is_go and (func.symbol or ""):find("%.cold")
    local is_part = (func.symbol or ""):find("%.part%.")
    if not is_pattern and is_copy(func) and func.symbol ~= name and (is_part or not with_copies) then
      copy = not is_cold and not is_part and func.symbol or copy
    elseif not is_cold and not by_vaddr[func.vaddr] then
      by_vaddr[func.vaddr] = true
      table.insert(kept, 1, func)
    end
  end
  if copy and #kept == 0 then
    local cause = ('%s has "%s" only as a copy that the compiler has specialised'):format(file.path, name)
    local remedy = 'probe "%s", whose arguments and result may differ from those in the source'
    errors.raise("not_found", cause, remedy:format(copy))
  elseif copy then
    local text = 'some calls of %s go to its copy %s, which is not probed\n  "%s*" probes both'
    host.warn(text:format(name, copy, copy:match("^[^.]*")))
  end
  return kept
end

---@param file kperf.bpf.File
---@param name string
local function refuse_unknown(file, name)
  local names = {}
  for i, func in ipairs(file.code:functions("*")) do
    names[i] = is_copy(func) and func.symbol or func.name
  end
  local nearest = errors.nearest(name, names)
  local remedy = "it may have been inlined, or stripped: install the debug symbols, or give an address"
  local program = file.path:match("[^/]*$")
  if program:find("^python") or program:find("^luajit") or program == "java" then
    remedy =
      "only native functions can be probed; a script's are in the stacks of `profile --wall` and `offcpu`"
  end
  errors.raise(
    "not_found",
    ('%s has no function "%s"'):format(file.path, name),
    nearest and ('did you mean "%s"? Else %s'):format(nearest, remedy) or remedy
  )
end

--- The function that `text` means, and the place in it: NAME, NAME+OFFSET or an address.
---@param file kperf.bpf.File
---@param text string
---@param with_copies? boolean
---@return kperf.native.Function[]
---@return integer? offset
local function functions_of(file, text, with_copies)
  local vaddr = tonumber(text:match("^0[xX]%x+$"))
  if vaddr then
    local func = file.code:function_at(vaddr)
    return { func }, func and vaddr - func.vaddr
  end
  local name, offset = text:match("^(.+)%+(%d+)$")
  if not name then
    name, offset = text:match("^(.+)%+(0[xX]%x+)$")
  end
  return functions_named(file, name or text, with_copies and not offset), tonumber(offset)
end

---@param spec string a point that cannot be an inlined call
function M.refuse_inlined(spec)
  errors.raise(
    "usage",
    ('`inlined` has no effect on "%s"'):format(spec),
    "it is for a uprobe on a function's name"
  )
end

---@type kperf.bpf.Finder
function M.uprobe(request)
  local file_name, text = split_file(request.rest)
  if not file_name then
    return nil
  end
  local places, found = {}, files.find(file_name, request.target)
  local path, line = text:match("^(.*[^:]):(%d+)$")
  if path and request.kind == "uretprobe" then
    errors.raise("usage", ('"%s" is a source line, which does not return'):format(text), "use a uprobe")
  elseif path then
    return source.line(found, path, tonumber(line) --[[@as integer]])
  end
  for _, file in ipairs(found) do
    local functions, offset = functions_of(file, text, request.with_copies)
    -- Spans, which ask for copies, need a return as well.
    local may_be_inlined = request.kind == "uprobe"
      and not (offset or request.with_copies or wildcard.is_pattern(text))
    if request.inlined and not may_be_inlined then
      M.refuse_inlined(request.spec)
    end
    local wants_inlined = may_be_inlined and (request.inlined or #functions == 0)
    for _, place in ipairs(wants_inlined and source.inlined_calls(file, text) or {}) do
      table.insert(places, place)
    end
    for _, func in ipairs(functions) do
      local name = (func.name or ("0x%x"):format(func.vaddr)) .. ((offset or 0) > 0 and "+" .. offset or "")
      table.insert(places, {
        kind = request.kind,
        name = ("%s:%s:%s"):format(request.kind, file.path:match("[^/]*$"), name),
        abi = file.is_go and "go" or nil,
        file = file,
        func = func,
        offset = offset ~= 0 and offset or nil,
        sites = {},
      })
    end
  end
  if #places == 0 and not wildcard.is_pattern(text) then
    refuse_unknown(found[1], text)
  end
  return places
end
M.uretprobe = M.uprobe

---@param place kperf.bpf.Place
---@param vaddr integer
---@return kperf.native.Site
local function site_at(place, vaddr)
  local file = assert(place.file)
  local offset = file.code:offset(vaddr)
  local bytes = offset and file.code:bytes(offset)
  if not bytes then
    local cause = ('cannot probe "%s": its code is not in %s'):format(place.name, file.path)
    errors.raise("format", cause, "name the program itself, not its debug file")
  elseif exits.is_vector(bytes) then
    local cause = ('cannot probe "%s": the kernel may run its vector instruction wrongly'):format(place.name)
    errors.raise("unsupported", cause, "probe a later one, as in FUNCTION+OFFSET")
  end
  return { kind = "uprobe", file_fd = file.fd, offset = offset }
end

--- The kernel's return probe, set as the instruction at `vaddr` is reached with the frame empty.
---@param place kperf.bpf.Place
---@param vaddr integer
---@return kperf.native.Site
local function kernel_return_site(place, vaddr)
  local site = site_at(place, vaddr)
  site.on_return = true
  return site
end

---@param place kperf.bpf.Place
---@param exit kperf.bpf.Exit
local function refuse_tail_call(place, exit)
  local callee = exit.callee and exit.callee.name and exit.callee.name:gsub("@plt$", "")
  local cause = 'cannot probe "%s" safely: it ends by jumping to %s, which returns in its stead'
  local others = ", or time it with kperf.trace.spans; or pass `unsafe = true`, and an exception or a "
    .. "switch of coroutines inside it ends the program"
  local remedy = "probe that function's return" .. (place.file.is_go and "" or others)
  errors.raise("unsupported", cause:format(place.name, callee or "another function"), remedy)
end

--- The return instructions, and the kernel's return probe where closed.lua allows it.
---@param place kperf.bpf.Place
---@param func kperf.native.Function
---@param unsafe boolean?
---@return kperf.native.Site[]
local function return_sites(place, func, unsafe)
  local file, sites = assert(place.file), {}
  local ways_out, has_followed = exits.follow(file, func)
  for i, exit in ipairs(ways_out) do
    if exit.is_return then
      sites[i] = site_at(place, exit.vaddr)
    elseif closed.is_function(file, func) or unsafe and not file.is_go then
      return { kernel_return_site(place, func.vaddr) }
    elseif closed.is_exit(file, exit) then
      sites[i] = kernel_return_site(place, exit.vaddr)
    else
      refuse_tail_call(place, exit)
    end
  end
  if #sites == 0 then
    errors.raise("unsupported", ('cannot probe "%s": it never returns'):format(place.name), "use a uprobe")
  end
  place.entry = has_followed and site_at(place, func.vaddr) or nil
  return sites
end

--- Fills in the sites of a uprobe or uretprobe.
---@param place kperf.bpf.Place
---@param unsafe boolean?
function M.choose_sites(place, unsafe)
  local file, func = assert(place.file), assert(place.func)
  if func.is_indirect then
    local picked = file.code:function_at(file.code:pick(assert(func.symbol)) or 0)
    if not picked then
      local cause = ('cannot probe "%s": it only picks one of several functions'):format(place.name)
      errors.raise("unsupported", cause, ('probe those, which have names like "*%s_*"'):format(func.name))
    end
    func = assert(picked)
    func.name, func.symbol, place.func = place.func.name, place.func.symbol, func
  end
  if place.offset and place.kind == "uprobe" then
    for _, instruction in ipairs(exits.instructions(file, func)) do
      place.sites[1] = instruction.vaddr == func.vaddr + place.offset and site_at(place, instruction.vaddr)
        or place.sites[1]
    end
  elseif not place.offset then
    place.sites = place.kind == "uprobe" and { site_at(place, exits.entry(file, func)) }
      or return_sites(place, func, unsafe)
    place.at_return = place.kind == "uretprobe"
    for _, site in ipairs(place.sites) do
      place.at_return = place.at_return and not site.on_return
    end
  end
  place.vaddr = place.kind == "uprobe"
      and (place.offset and func.vaddr + place.offset or exits.entry(file, func))
    or nil
  if #place.sites == 0 then
    local cause = ('cannot probe "%s": no %s starts there'):format(
      place.name,
      place.kind == "uprobe" and "instruction of the function" or "function"
    )
    errors.raise("usage", cause, "`objdump -d` shows where they do")
  end
end

---@param file kperf.bpf.File
---@param note kperf.native.Usdt
---@return kperf.bpf.Place
local function usdt_place(file, note)
  return {
    kind = "usdt",
    name = ("usdt:%s:%s:%s"):format(file.path:match("[^/]*$"), note.provider, note.name),
    arguments = note.arguments,
    vaddr = note.vaddr,
    file = file,
    sites = {},
    distance = function(symbol)
      local vaddr = file.code:variable(symbol)
      return vaddr and vaddr - note.vaddr
    end,
  }
end

---@type kperf.bpf.Finder
function M.usdt(request)
  local file_name, pattern = split_file(request.rest)
  if not file_name then
    return nil
  end
  -- Headers spell a dash in a name as two underscores.
  local matches = wildcard.matcher(((pattern:find(":") and "" or "*:") .. pattern):gsub("%-", "__"))
  local places, names, found = {}, {}, files.find(file_name, request.target)
  for _, file in ipairs(found) do
    for _, note in ipairs(file.code:usdts()) do
      local name = note.provider .. ":" .. note.name
      if not names[name] then
        names[name] = true
        table.insert(names, name)
      end
      -- A linker leaves the notes of code that it drops.
      if note.vaddr > 0 and matches((name:gsub("%-", "__"))) then
        local place = usdt_place(file, note)
        place.sites[1] = site_at(place, note.vaddr)
        place.sites[1].semaphore = note.semaphore and file.code:offset(note.semaphore)
        table.insert(places, place)
      end
    end
  end
  if #places == 0 and not wildcard.is_pattern(pattern) then
    errors.unknown(("USDT probe of %s"):format(found[1].path), pattern, { unpack(names) }, "not_found")
  end
  return places
end

return M
