-- Runs every Lua block of the manual, and every command line in it that starts with kperf-lua.
local support = require("support")

local SERVER = support.workload("server")
local GENERATED = { ["reference.md"] = true, ["libraries.md"] = true }
local PROGRAMS = { "server", "job", "benchmark", "join", "old", "new", "make" }

-- What needs hardware counters, SPE, kprobes or the whole machine.
local FOR_THE_GUEST =
  { "ipc", "cycles", "instructions", "%f[%w]spe%f[%W]", "c2c", "topdown", "kprobe", "fentry" }
for _, pattern in ipairs({ " %-a%f[%s%z]", " %-[GC] ", "all = true", "cpu:" }) do
  table.insert(FOR_THE_GUEST, pattern)
end

local function needs_guest(text)
  for _, pattern in ipairs(FOR_THE_GUEST) do
    if text:gsub("%-%-%s[^\n]*", ""):gsub("%s#.*", ""):find(pattern) then
      return true
    end
  end
end

local function pages()
  local list = { "README.md" }
  for _, name in ipairs(support.list(support.root .. "/docs")) do
    list[#list + 1] = name:find("%.md$") and not GENERATED[name] and "docs/" .. name or nil
  end
  return list
end

-- Each has `line`, `text`, and `is_lua`. A synopsis, with its words in capitals, is no command.
local function snippets_of(page)
  local found, number, fence, block = {}, 0, nil, nil
  for line in support.read(support.root .. "/" .. page):gmatch("(.-)\n") do
    number = number + 1
    local command = line:match(fence and "^%$? ?(kperf%-lua .*)" or "^    (kperf%-lua .*)")
    if line:find("^```") then
      fence = not fence and line or nil
      block = fence == "```lua" and { line = number, text = "", is_lua = true } or nil
      found[#found + 1] = block
    elseif block then
      block.text = block.text .. line .. "\n"
    elseif command and not command:find(" %.%.%.") and not command:find("[TARGET]", 1, true) then
      table.insert(found, { line = number, text = command })
    end
  end
  return found
end

describe("the manual", function()
  local fixtures, running

  -- The programs and recordings that the examples name.
  local function make_fixtures()
    local directory = support.scratch()
    support.write(
      directory .. "/hot.lua",
      support.read(support.root .. "/README.md"):match("```lua\n(.-)```")
    )
    local setup = [[
      for name in "$@"; do cp "$0" "$name"; done; mkdir src
      kperf-lua profile -o perf.data -o cpu.db -- ./server
      cp perf.data old.data; for name in new monday run; do cp cpu.db $name.db; done]]
    local command = support.prefixed({ "sh", "-ec", setup, SERVER }, PROGRAMS)
    command.cwd, command.env = directory, { PATH = support.build .. ":" .. os.getenv("PATH") }
    support.output(command)
    return directory
  end

  local function run(snippet)
    support.skip_unless(support.is_root, "the examples are written for root")
    if needs_guest(snippet.text) then
      require("support.spe").plug()
    end
    fixtures = fixtures or make_fixtures()
    local directory, text = support.scratch(), snippet.text
    assert(require("luv").fs_symlink(support.build, directory .. "/build"))
    if text:find("-i spe.data", 1, true) then
      text = "kperf-lua spe -o spe.data -- ./server; " .. text
    elseif snippet.is_lua then
      support.write(directory .. "/snippet.lua", "local kperf = require('kperf') " .. text)
      local has_own_target = text:find("kperf%.launch") or text:find("kperf%.compare")
      local program = text:find("kperf%.trace%.goroutines") and require("support.go").program() or "./server"
      text = "kperf-lua snippet.lua" .. (has_own_target and "" or " -- " .. program)
    elseif text:find(" %-p ") then
      running = support.spawn({ SERVER, env = { FOREVER = "1" } })
    end
    text = text:gsub("%s+#.*", ""):gsub("%-p %w+", "-p " .. (running and running.pid or 0))
    if running or text:find(" %-[aGC]%f[%s%z]") then
      text = text:gsub(" %-d %w+", ""):gsub("^kperf%-lua %S+", "%0 -d 250ms")
    end
    local path = ("%s:%s:%s"):format(support.build, directory, os.getenv("PATH"))
    support.output({
      "sh",
      "-ec",
      'cp -R "$0"/* .; ' .. text,
      fixtures,
      cwd = directory,
      env = { PATH = path },
    })
  end

  after_each(function()
    if running then
      running:close()
    end
    running = nil
  end)
  teardown(require("support.spe").unplug)

  for _, page in ipairs(pages()) do
    for _, snippet in ipairs(page == "docs/development.md" and {} or snippets_of(page)) do
      it(
        ("has a working example at %s:%d%s"):format(
          page,
          snippet.line,
          needs_guest(snippet.text) and " #guest" or ""
        ),
        function()
          run(snippet)
        end
      )
    end
  end

  it("has no link that leads nowhere", function()
    for _, page in ipairs(pages()) do
      for link in support.read(support.root .. "/" .. page):gmatch("%]%(([^):#]+)[^):]*%)") do
        assert.is_true(
          support.exists(("%s/%s%s"):format(support.root, page:match("^(.-)[^/]*$"), link)),
          page .. ": " .. link
        )
      end
    end
  end)
end)
