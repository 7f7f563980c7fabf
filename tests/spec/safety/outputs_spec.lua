-- What the host writes, in directories where another user can write too.
local binaries = require("support.binaries")
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local NOBODY, STRANGER = 65534, 65533

-- The specs may have been started with sudo.
uv.os_unsetenv("SUDO_UID")

local function mode_of(path)
  return ("%o"):format(uv.fs_lstat(path).mode % 512)
end

local function need_two_users()
  support.skip_unless(support.is_root, "it takes root to have two users")
end

local function plant_link(destination, path)
  binaries.shell("/", ("ln -s %s %s; chown -h %d %s"):format(destination, path, STRANGER, path))
end

local function launch_into(path)
  return kperf.launch({ "echo", "written", stdout = path }):start():wait()
end

local numbers = kperf.table({ { n = 1 } })

describe("a saved file", function()
  it("is private in every format, as are a recording's logs and a command's output", function()
    local directory = support.scratch()
    local code = [[
      local job = kperf.launch({ "ls", "/", stdout = "out" })
      local source = kperf.sample({ target = job, event = "page-faults:u", period = 1, stack = "fp" })
      source:record("live.db")
      os.execute("stat -c '%a %n' live.db*")
      local rows = source:collect()
      for ending in ("csv json folded svg db data html pb.gz pftrace"):gmatch("%S+") do
        rows:save("a." .. ending)
      end]]
    local shown =
      support.output({ "sh", "-c", 'umask 0; exec "$0" -e "$1"', support.binary, code, cwd = directory })
    assert.equal("600 live.db\n600 live.db-shm\n600 live.db-wal\n", shown)
    assert.equal(11, #support.list(directory))
    for _, name in ipairs(support.list(directory)) do
      assert.equal("600 " .. name, mode_of(directory .. "/" .. name) .. " " .. name)
    end
  end)

  it("keeps the mode of a file of ours, and not that of another user's", function()
    need_two_users()
    local path = support.write(support.scratch() .. "/a.csv", "")
    uv.fs_chmod(path, tonumber("640", 8))
    numbers:save(path)
    assert.equal("640", mode_of(path))
    uv.fs_chown(path, STRANGER, STRANGER)
    numbers:save(path)
    assert.same({ "600", 0 }, { mode_of(path), uv.fs_stat(path).uid })
  end)

  it("belongs to the user who ran sudo", function()
    need_two_users()
    local directory, ids = support.scratch(), { SUDO_UID = tostring(NOBODY), SUDO_GID = tostring(NOBODY) }
    support.output({
      support.binary,
      "profile",
      "-o",
      "a.db",
      "-o",
      "a.svg",
      "--",
      "true",
      cwd = directory,
      env = ids,
    })
    assert.equal("600 65534 a.db\n600 65534 a.svg\n", binaries.shell(directory, "stat -c '%a %u %n' *"))
  end)

  it("is reached through our own links, and another user's only to what is theirs", function()
    need_two_users()
    local shared, ours, theirs = support.scratch(), support.scratch(), support.scratch()
    uv.fs_chown(theirs, STRANGER, STRANGER)
    plant_link(ours, shared .. "/planted")
    plant_link(theirs, shared .. "/fair")
    uv.fs_symlink(ours, shared .. "/own")
    uv.fs_symlink("planted", shared .. "/onward")
    for _, link in ipairs({ "planted", "onward" }) do
      for _, name in ipairs({ "a.csv", "a.db" }) do
        support.raises(
          "permission",
          "another user",
          numbers.save,
          numbers,
          ("%s/%s/%s"):format(shared, link, name)
        )
      end
      support.raises("permission", "another user", launch_into, ("%s/%s/out"):format(shared, link))
    end
    numbers:save(shared .. "/own/b.csv")
    numbers:save(shared .. "/fair/c.csv")
    assert.same({ { "b.csv" }, { "c.csv" } }, { support.list(ours), support.list(theirs) })
  end)
end)

describe("the files beside a .db", function()
  local function record(path)
    local source = kperf.sample({ target = kperf.launch({ "true" }), event = "page-faults:u", period = 1 })
    source:record(path)
    return source:collect()
  end

  it("are not written through links", function()
    local directory = support.scratch()
    local marker = support.write(directory .. "/marker", "precious")
    for _, ending in ipairs({ "", "-wal", "-shm", "-journal" }) do
      uv.fs_symlink(marker, directory .. "/a.db" .. ending)
    end
    assert.equal(#record(directory .. "/a.db"), #kperf.open(directory .. "/a.db"):table())
    assert.same({ "precious", { "a.db", "marker" } }, { support.read(marker), support.list(directory) })
  end)

  it("are not shared with another user who made them first", function()
    need_two_users()
    local directory = support.scratch()
    binaries.shell(
      directory,
      ("chmod +t .; touch a.db-wal; chmod 666 a.db-wal; chown %d a.db-wal"):format(STRANGER)
    )
    local command = {
      support.public(support.binary),
      "-e",
      "kperf.sample():record(...)",
      directory .. "/a.db",
      "--",
      "true",
    }
    assert.matches("another user", support.run(support.unprivileged(command)).stderr)
    assert.equal("", support.read(directory .. "/a.db-wal"))
  end)

  it("do not hang a reader when they are FIFOs", function()
    local path = support.scratch() .. "/a.db"
    numbers:save(path)
    support.output({ "mkfifo", path .. "-journal" })
    assert.matches("its %-journal file is not a plain file", support.kperf({ "top", "-i", path }).stderr)
  end)
end)

describe("a command's output", function()
  it("does not go through another user's link, nor into their file in a sticky directory", function()
    need_two_users()
    local directory = support.scratch()
    local marker = support.write(support.scratch() .. "/marker", "precious")
    plant_link(marker, directory .. "/link")
    plant_link(marker .. ".new", directory .. "/dangling")
    support.raises("permission", "another user", launch_into, directory .. "/link")
    support.raises("permission", "another user", launch_into, directory .. "/dangling")
    binaries.shell(directory, ("chmod +t .; mkfifo pipe; chown %d pipe"):format(STRANGER))
    support.raises("permission", "another user", launch_into, directory .. "/pipe")
    assert.same({ "precious", false }, { support.read(marker), support.exists(marker .. ".new") })
  end)

  it("goes to /dev/stdout, /dev/null and through a link of ours", function()
    local directory = support.scratch()
    uv.fs_symlink(support.write(directory .. "/log", "older and longer"), directory .. "/link")
    assert.same({ 0, 0 }, { launch_into("/dev/null"), (launch_into(directory .. "/link")) })
    assert.equal("written\n", support.read(directory .. "/log"))
    local code = 'kperf.launch({ "ls", "/absent", stderr = "/dev/stdout" }):start():wait()'
    assert.matches("absent", support.output({ "sh", "-c", '"$0" -e "$1" | cat', support.binary, code }))
  end)
end)
