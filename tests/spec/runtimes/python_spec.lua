-- KPERF_PYTHONS lists more interpreters to try, as the stage `runtimes` of scripts/test does.
local kperf = require("kperf")
local runtimes = require("support.runtimes")
local support = require("support")
local uv = require("luv")

local PROGRAM = assert(uv.fs_realpath("tests/workloads/shares.py"))
local DEBIAN = (support.in_guest and "/sysroot" or "") .. "/usr/bin/python3"
local SECONDS = support.in_guest and 0.2 or 0.3

local collect, user_funcs = runtimes.collect, runtimes.user_funcs
local line_of = runtimes.line_finder(PROGRAM)

local function launch(python, name, seconds)
  return kperf.launch({ python, "-S", PROGRAM, name, tostring(seconds or SECONDS), stdout = false })
end

local function profile(python, name, with_runtimes)
  return collect({ target = launch(python, name), runtimes = with_runtimes })
end

-- A row's Python functions, outermost first. Before 3.11 they have no qualified names.
local function python_stack(row, with_lines)
  local names = {}
  for _, frame in ipairs(row.stack:frames()) do
    if frame.lang == "python" then
      local line = with_lines and names[1] and ":" .. frame.line or ""
      table.insert(names, 1, frame.func:match("[^.]*$") .. line)
    end
  end
  return table.concat(names, ";")
end

-- The percentage of rows that have each stack.
local function shares_of(rows, with_lines)
  local shares = {}
  for row in rows:rows() do
    local stack = python_stack(row, with_lines)
    shares[stack] = (shares[stack] or 0) + 100 / #rows
  end
  return shares
end

local function describe_version(python, tags)
  describe(python, function()
    support.skip_rest_unless(support.is_root, "BPF needs root")
    support.skip_rest_unless(support.exists(python), python .. " is not installed")

    it("gives each function its share and its whole stack, when attached to" .. tags, function()
      local child = support.spawn({ python, "-S", PROGRAM, "shares", tostring(5 * SECONDS) })
      finally(function()
        child:close()
      end)
      child:expect("ready")
      local rows = collect({ target = kperf.target({ pid = child.pid }), hz = 4999 })
      local shares, known = shares_of(rows), 0
      for stack, expected in pairs({ sixty = 60, thirty = 30, ten = 10 }) do
        local share = shares["<module>;shares;" .. stack .. ";spin"]
        assert.near(expected, share, 3)
        known = known + share + (shares["<module>;shares;" .. stack] or 0)
      end
      assert.is_true(known + (shares["<module>;shares"] or 0) >= 99, known)

      local spinning, whole = rows:where({ func = "spin" }), 0
      for row in spinning:rows() do
        local funcs = user_funcs(row)
        whole = whole + (funcs:find("^_start;") and not funcs:find("EvalFrameDefault") and 1 or 0)
      end
      assert.is_true(whole >= 0.99 * #spinning, whole .. " of " .. #spinning)
      local hottest = rows:top({ "script_func", "script_file", "script_line" })[1]
      assert.same({ "spin", PROGRAM }, { hottest.script_func, hottest.script_file })
      assert.near(line_of("# spinning") - 0.5, hottest.script_line, 0.5)
    end)

    it("names the line that waits on a lock, though the program ends right after" .. tags, function()
      local waits = kperf.trace.offcpu({ target = launch(python, "locked", 0.5), stack = true }):collect()
      local wait = waits:where({ script_func = "locked" }):sort("-dur")[1]
      assert.same({ PROGRAM, line_of("# waiting") }, { wait.script_file, wait.script_line })
      assert.not_matches("GIL", user_funcs(wait))
    end)

    it("follows threads, and shows who waits for the GIL" .. tags, function()
      local waits = kperf.trace.offcpu({ target = launch(python, "threads"), stack = true }):collect()
      local shares = shares_of(waits:where({ func = "[waiting for the GIL]", script_func = "spin" }))
      local all = {}
      for stack in pairs(shares) do
        table.insert(all, stack)
      end
      assert.matches("_bootstrap;_bootstrap_inner;run;größe;spin", table.concat(all, "\n"), 1, true)
      assert.truthy(shares["<module>;threads;größe;spin"])
    end)

    it("puts coroutines on top of what resumed them", function()
      local row = profile(python, "coroutines"):where({ script_func = "spin" })[1]
      assert.matches("^<module>;coroutines;run;.*;outer;inner;spin$", python_stack(row))
    end)

    it("gives freed code its own name or none", function()
      local named = 0
      for row in profile(python, "freed"):where({ script_func = "spin" }):rows() do
        local caller, name = python_stack(row):match("^<module>;freed;(%a+);(.*);spin$")
        if name ~= "[unknown]" then
          assert.equal(caller:sub(1, 1), name:sub(1, 1))
          named = named + 1
        end
      end
      assert.is_true(named >= 20, named)
    end)

    it("has the layout that its headers give", function()
      support.need("cc")
      local script = "import sysconfig; print(sysconfig.get_path('include'), end='')"
      local include, directory = support.output({ python, "-c", script }), support.scratch()
      support.skip_unless(support.exists(include .. "/Python.h"), "its headers are not installed")
      assert(uv.fs_symlink(assert(uv.fs_realpath("bpf")), directory .. "/programs"))
      local sources = { "tests/spec/runtimes/python_layout.c", "host/runtime/python/layouts.c" }
      support.output({
        "cc",
        "-I" .. include,
        "-Ihost",
        "-I" .. directory,
        "-o",
        directory .. "/compare",
        unpack(sources),
      })
      local dump =
        "import ctypes, os; os.write(1, (ctypes.c_char * 1024).in_dll(ctypes.pythonapi, '_PyRuntime'))"
      assert.equal(
        "",
        support.output({ "sh", "-c", '"$0" -c "$1" | "$2"', python, dump, directory .. "/compare" })
      )
    end)

    it("has the stacks and lines that py-spy sees", function()
      support.need("py-spy")
      local child = support.spawn({ python, "-S", PROGRAM, "shares", "4" })
      finally(function()
        child:close()
      end)
      child:expect("ready")
      local path = support.scratch() .. "/stacks"
      support.output({
        "py-spy",
        "record",
        "-f",
        "raw",
        "-r",
        "300",
        "-d",
        "2",
        "-o",
        path,
        "-p",
        tostring(child.pid),
      })
      local ours, agreed = shares_of(collect({ target = kperf.target({ pid = child.pid }) }), true), 0
      for line in support.read(path):gmatch("([^\n]+) %d+\n") do
        local stack = line:gsub(" %(shares.py(:%d+)%)", "%1"):gsub(":%d+$", ""):gsub("Work%.", "")
        agreed, ours[stack] = agreed + (ours[stack] or 0), nil
      end
      assert.is_true(agreed >= 99, agreed)
    end)
  end)
end

describe_version(DEBIAN, " #guest")
for python in (os.getenv("KPERF_PYTHONS") or ""):gmatch("[^:]+") do
  describe_version(python, "")
end

describe("Python's frames", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")
  support.skip_rest_unless(support.exists(DEBIAN), "python3 is not installed")

  it("lie between the native ones", function()
    local rows = profile(DEBIAN, "native"):where({ script_func = "native" })
    local row = rows:where({ module = rows:top("module")[1].module })[1]
    assert.matches("^libz", row.module)
    assert.equal(line_of("# compressing"), row.script_line)
    assert.matches("^_start;.*;Py_RunMain;.*;<module>;native;.*deflate", user_funcs(row))
  end)

  it("are found though a sample fell in the midst of the exec", function()
    local command = { "env", DEBIAN, "-S", PROGRAM, "shares", "0.3", stdout = false }
    assert.is_true(
      #collect({ target = kperf.launch(command), hz = 20000 }):where({ script_func = "spin" }) > 0
    )
  end)

  it("are found in a container", function()
    local contain = { "unshare", "--pid", "--fork", "--mount", "--mount-proc" }
    support.skip_unless(support.run(support.prefixed(contain, { "true" })).status == 0, "it cannot unshare")
    local command = support.prefixed(contain, { DEBIAN, "-S", PROGRAM, "shares", "0.3", stdout = false })
    assert.equal("spin", collect({ target = kperf.launch(command) }):top("script_func")[1].script_func)
  end)

  it("are found in a container with a root of its own, and so is their source", function()
    support.skip_unless(
      support.run({ "unshare", "--pid", "--fork", "--mount", "true" }).status == 0,
      "it cannot unshare"
    )
    -- Neither the interpreter nor the script has its path outside.
    local root = support.scratch()
    local fill =
      [[cd "$0" && mkdir usr app old && ln -s usr/lib usr/lib64 . && cp "$1" app && cp "$2" app/inside.py]]
    support.output({ "sh", "-c", fill, root, DEBIAN, PROGRAM })
    local enter = [[mount --bind "$0" "$0" && cd "$0" && mount --bind -o ro /usr usr && pivot_root . old &&
      PYTHONHOME=/usr exec /app/python3 -S /app/inside.py native 60]]
    local child = support.spawn({ "unshare", "--pid", "--kill-child", "--mount", "sh", "-c", enter, root })
    finally(function()
      child:close()
    end)
    child:expect("ready")
    local pid = support.read(("/proc/%d/task/%d/children"):format(child.pid, child.pid)):match("%d+")
    local printed = support.output({ support.binary, "annotate", "native", "-p", pid, "-d", "500ms" })
    assert.matches("/app/inside.py", printed, 1, true)
    assert.matches("%d%%[^\n]*# compressing", printed)
  end)

  it("have a colour of their own in an SVG", function()
    local path = support.scratch() .. "/a.svg"
    profile(DEBIAN, "shares"):save(path)
    local function is_green(name)
      local red, green =
        support.read(path):match("<title>" .. name .. '\n[^/]*/title><rect[^>]*"#(%x%x)(%x%x)')
      return tonumber(green, 16) > tonumber(red, 16)
    end
    assert.same({ true, false }, { is_green("spin"), is_green("Py_RunMain") })
  end)

  it("are left out with runtimes = false", function()
    local rows = profile(DEBIAN, "shares", false)
    assert.same({ 1 }, { #rows:top("script_func"), rows[1].script_func })
    assert.is_true(#rows:where({ func = "_PyEval_EvalFrameDefault" }) > 10)
  end)

  it("are left out of a probe's stacks likewise, and by --no-runtimes", function()
    local bpf = require("kperf.bpf")
    local function functions(with_runtimes)
      local target = launch(DEBIAN, "locked")
      local calls = bpf.stream({ "stack" }, { target = target, runtimes = with_runtimes })
      bpf.on("rawtp:sys_enter", function()
        calls:emit(bpf.ustack())
      end, { target = target })
      return #calls:collect():where({ script_file = PROGRAM })
    end
    assert.same({ true, 0 }, { functions(true) > 0, functions(false) })
    for _, tool in ipairs({ "profile", "top", "offcpu" }) do
      local result = support.kperf({ tool, "--no-runtimes", "--", DEBIAN, "-S", PROGRAM, "locked", "0.1" })
      assert.equal(0, result.status, result.stderr)
      assert.not_matches("shares.py", result.stdout)
    end
  end)

  it("let `offcpu` name the program's line where the library waits", function()
    local text = 'import threading\nprint("ready", flush=True)\nwhile True: threading.Event().wait(0.01)\n'
    local child = support.spawn({ DEBIAN, support.write(support.scratch() .. "/idle.py", text) })
    finally(function()
      child:close()
    end)
    child:expect("ready")
    local printed = support.output({ support.binary, "offcpu", "-p", tostring(child.pid), "-d", "500ms" })
    assert.matches("\n<module> +[^\n]*idle.py +3 ", printed)
  end)

  it("are marked as cut where there are too many", function()
    local row = profile(DEBIAN, "deep"):where({ func = "spin" })[1]
    assert.matches("^%[truncated%];.*;deep;deep;shares;", user_funcs(row))
  end)

  it("come back from a .db and a perf.data, and are in SQL", function()
    local rows, directory = profile(DEBIAN, "shares"), support.scratch()
    local function ranking(t)
      local keys = { "script_func", "script_file", "script_line", "module" }
      return t:where({ module = "[python]" }):group(keys):sort(unpack(keys)):format()
    end
    assert.matches("spin", ranking(rows))
    for _, name in ipairs({ "/a.db", "/a.data" }) do
      rows:save(directory .. name)
      local back = kperf.sample({ target = kperf.open(directory .. name) }):collect()
      assert.equal(ranking(rows), ranking(back))
      assert.same(shares_of(rows, true), shares_of(back, true))
    end
    support.need("sqlite3")
    local query = "SELECT count(*) FROM sample WHERE script_func = 'spin' AND script_line > 0"
    assert.equal(
      #rows:where({ script_func = "spin" }),
      tonumber(support.output({ "sqlite3", directory .. "/a.db", query }))
    )
  end)

  it("are found by annotate without their class, unless several are meant", function()
    local source = support.scratch() .. "/methods.py"
    local method = "  def %s(self): sum(range(3000000))\n"
    local classes = "class A:\n"
      .. method:format("one")
      .. method:format("both")
      .. "class B:\n"
      .. method:format("both")
    support.write(source, classes .. "A().one(); A().both(); B().both()\n")
    local rows = collect({ target = kperf.launch({ DEBIAN, "-S", source }), hz = 4999 })
    local find = require("kperf.annotate").find
    local found, name = find(rows, "one")
    assert.same({ "A.one", #rows:where({ script_func = "A.one" }) }, { name, #found })
    assert.matches('2 sampled functions are called "both"', tostring(select(2, pcall(find, rows, "both"))))
  end)

  it("are said not to be what `slow` can time", function()
    local result = support.kperf({ "slow", "Work.sixty", "--", DEBIAN, "-S", PROGRAM, "shares", "0.1" })
    assert.matches("only native functions can be probed", result.stderr)
  end)

  it("are ranked by profile and top, and listed by annotate and offcpu", function()
    local function run(tool, name)
      local result = support.kperf({ tool, "--", DEBIAN, "-S", PROGRAM, name, "0.4" })
      assert.equal(0, result.status, result.stderr)
      return result.stdout
    end
    assert.matches("\nscript_func[^\n]*\nspin +/[^\n]*shares.py", run("profile", "shares"))
    assert.matches("\nscript_func[^\n]*\nspin ", run("top", "shares"))
    assert.matches("%d%%[^\n]*# compressing", run("annotate", "native"))
    assert.matches("locked +[^\n]*shares.py +" .. line_of("# waiting"), run("offcpu", "locked"))
  end)
end)

describe("a runtime whose functions are not shown", function()
  it("is told to be profiled with privilege, if it is Python", function()
    support.skip_unless(support.exists(DEBIAN), "python3 is not installed")
    local loop = "import time\nwhile time.process_time() < 0.3: sum(n for n in range(9999))"
    local host = support.public(uv.exepath())
    local result = support.run(support.unprivileged({ host, "profile", "--", DEBIAN, "-c", loop }))
    support.skip_unless(result.status == 0, "this kernel lets no other user sample")
    assert.matches("Python's interpreter[^\n]*\n  run as root", result.stderr)
  end)

  it("gets its own advice, if it is Node", function()
    support.need("node")
    local loop = "let n = 0; while (process.cpuUsage().user < 4e5) for (let i = 0; i < 1e7; i++) n ^= i"
    assert.matches("start Node with", support.kperf({ "profile", "--", "node", "-e", loop }).stderr)
  end)

  it("gets its own advice, if its program is called ruby or php", function()
    for name, advice in pairs({ ruby = "start Ruby 3.3", ["php8.2"] = "opcache.jit_debug" }) do
      local copy = support.scratch() .. "/" .. name
      support.output({ "cp", "/bin/sh", copy })
      local result =
        support.kperf({ "profile", "--", copy, "-c", "i=0; while [ $((i+=1)) -lt 150000 ]; do :; done" })
      assert.matches(advice, result.stderr, 1, true)
    end
  end)

  it("is named once, if it is a version of Python that is not known", function()
    local warnings = runtimes.profile_impostor(
      "python",
      "const long Py_Version = 0x036300f0; void PyEval_EvalFrameEx(void) {}"
    )
    assert.equal(1, select(2, warnings:gsub("Python 3.99 is not", "")), warnings)
  end)
end)
