--- The script's view of the stacks that a map keeps by token: see compiler/kept.lua. The map has a ring of
--- its own, which outlasts the target. To name a token's stack, a program sends a row with it there.
local build = require("kperf.internal.table.build")
local clock = require("kperf.internal.run.clock")
local compiler = require("kperf.internal.bpf.compiler")
local contract = require("kperf.internal.bpf.contract")
local intrinsics = require("kperf.internal.intrinsics")
local layout = require("kperf.internal.bpf.layout")
local programs = require("kperf.native.program")
local run = require("kperf.internal.run")
local stream = require("kperf.internal.bpf.stream")

---@class kperf.bpf.KeptStacks: kperf.bpf.Object
---@field driver kperf.Driver
---@field sender kperf.bpf.Program
---@field stop_pumping? fun()
local Stacks = {}
Stacks.__index = Stacks

local M = {}

local PUMP_EVERY_NS, MEMORY = 20e6, 2 ^ 30

---@param object kperf.bpf.KeptStacks
---@return kperf.bpf.Program
local function compile_sender(object)
  local handle, stack = contract.declare_object({}, object), assert(intrinsics.bpf).stack
  local function from_argument(b)
    return { kind = "stack", parts = "stack", unwound = true, operand = b:load(b.argument, 0) }
  end
  return compiler.compile(function()
    handle:emit(stack())
  end, { point = { kind = "rawtp", name = "rawtp:kept_stack" }, builtins = { stack = from_argument } })
end

---@param target kperf.Target
---@return kperf.bpf.KeptStacks
function M.open(target)
  local self = setmetatable({ kind = "stream", names = { "stack" } }, Stacks)
  self.layout = layout.arrange(self, { layout.type("stack") })
  local driver, maps = stream.open_ring({ "time" }, self.layout.fields, target, { memory = MEMORY })
  self.driver = driver
  function self.maps()
    return maps
  end
  self.sender = compile_sender(self)
  driver:enable(true)
  self.stop_pumping = clock.repeating(PUMP_EVERY_NS, function()
    driver:pump()
  end)
  run.own(self)
  return self
end

--- `rows`, with stacks in place of the tokens of a column.
---@param rows kperf.Table
---@param name string
---@return kperf.Table
function Stacks:resolve(rows, name)
  local tokens = rows:col(name)
  for row = 1, #rows do
    programs.run(self.sender.fd, tokens[row])
  end
  self.driver:catch_up(0)
  return build.add(rows, name, self.driver:read(true):select({ "stack" }))
end

function Stacks:close()
  if self.stop_pumping then
    self.stop_pumping()
    self.stop_pumping = nil
    run.disown(self)
    self.sender:close()
    self.driver:close()
  end
end

return M
