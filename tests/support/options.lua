-- The rule that an option works or is an error, as the specs of the sources and of the tools check it.
local assert = require("luassert")

local M = {}

-- Tries each of `subject.options`, and fails for those that are neither refused nor change anything.
-- `tries` has a value for each; `false` is for one whose effect has a spec elsewhere. `attempt(option, try)`
-- gives a result, or nil and the message that refused it, and `differs(option, try, result)` judges a result.
function M.try_all(subject)
  local silent = {}
  for _, option in ipairs(subject.options) do
    local try = subject.tries[option]
    assert.is_not_nil(try, ("this spec has no value for %s of %s"):format(option, subject.name))
    if try then
      local result, refusal = subject.attempt(option, try)
      if not result then
        assert.is_true(#refusal > 0, option)
        assert.not_matches("builtin/", refusal) -- a crash is no refusal
      elseif not subject.differs(option, try, result) then
        table.insert(silent, option)
      end
    end
  end
  assert.same({}, silent, subject.name)
end

-- Fails for each of `names` that is no key of `covered`.
function M.covers(covered, names)
  for _, name in ipairs(names) do
    assert.is_not_nil(covered[name], "this spec has no entry for " .. name)
  end
end

return M
