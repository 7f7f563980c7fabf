-- Block devices of the specs' own: a loop device with or without ext4, and swap.
local kernel = require("support.kernel")
local support = require("support")
local uv = require("luv")

local M = {}

local Disk = {}
Disk.__index = Disk

-- Runs a command now, and `undo` when the disk is closed.
function Disk:step(command, undo)
  support.output(command)
  table.insert(self.undo, 1, undo)
  return self
end

-- Makes an ext4 file system that writes nothing unasked, and mounts it at `.directory`.
function Disk:mount()
  if support.in_guest then
    kernel.load("ext4")
  end
  local eager = "lazy_itable_init=0,lazy_journal_init=0,nodiscard"
  support.output({ "mkfs.ext4", "-q", "-b", "4096", "-E", eager, self.device })
  self.directory = support.scratch()
  return self:step(
    { "mount", "-o", "noatime,commit=300", self.device, self.directory },
    { "umount", self.directory }
  )
end

-- Makes it the machine's swap space. For the guest only.
function Disk:swap()
  support.need_guest("swapping")
  support.output({ "mkswap", self.device })
  return self:step({ "swapon", self.device }, { "swapoff", self.device })
end

function Disk:close()
  while self.undo[1] do
    support.output(table.remove(self.undo, 1))
  end
end

local function new(device, undo)
  return setmetatable({ device = device, name = device:match("[^/]*$"), undo = { undo } }, Disk)
end

-- A loop device over an empty file: `.device` is like "/dev/loop3", `.name` like "loop3".
-- Skips the running test where none can be made. Close it in `finally` or `teardown`.
function M.loop(bytes, directory)
  support.skip_unless(support.is_root, "not run as root")
  support.need("losetup", "mkfs.ext4")
  if support.in_guest then
    kernel.load("loop")
  end
  local image = (directory or support.scratch()) .. "/image"
  local file = assert(uv.fs_open(image, "w", tonumber("600", 8)))
  assert(uv.fs_ftruncate(file, bytes or 64 * 2 ^ 20))
  uv.fs_close(file)
  local made = support.run({ "losetup", "--find", "--show", image })
  support.skip_unless(made.status == 0, "this machine gives no loop device")
  local device = made.stdout:match("%S+")
  return new(device, { "losetup", "--detach", device })
end

-- A compressed disk in memory, likewise. For the guest only.
function M.zram(bytes)
  kernel.load("zram")
  local size = ("%d"):format(bytes or 64 * 2 ^ 20)
  local device = support.output({ "zramctl", "--find", "--size", size }):match("%S+")
  return new(device, { "zramctl", "--reset", device })
end

return M
