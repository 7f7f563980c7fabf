local support = require("support")
local packages = require("kperf.internal.packages")

local PACKAGING = support.root .. "/packaging/"

describe("the man page", function()
  it("is well formed, and names every tool and every option of the host", function()
    support.need("man")
    local result =
      support.run({ "man", "--warnings", "-l", PACKAGING .. "kperf-lua.1", env = { LC_ALL = "C.UTF-8" } })
    assert.same({ 0, "" }, { result.status, result.stderr })
    for _, name in ipairs(packages.list("tools")) do
      assert.matches("%f[%w]" .. name .. "%f[%W]", result.stdout:match("\nTOOLS(.*)EXIT STATUS"))
    end
    for flag in pairs(require("kperf.internal.run.arguments").HOST_OPTIONS) do
      assert.matches(" " .. flag .. " ", result.stdout, 1, true)
    end
  end)
end)

describe("completion", function()
  local BASH = [[source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _kperf_lua "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"]]

  -- An interactive zsh gets the line and a tab; what it then lists or inserts is the answer.
  local ZSH = [[zmodload zsh/zpty; zpty z zsh -f
    zpty -w z "PS1=; autoload -U compinit; compinit -u -D; mine() { source $1 }; compdef mine kperf-lua; echo re''ady"
    zpty -r z answer '*ready*'; zpty -n -w z "$2"$'\t'; zpty -r z answer "*$3*"; print -r -- $answer; zpty -d z]]

  local function bash(...)
    local command = { "bash", "-c", BASH, PACKAGING .. "completion.bash", support.binary, ... }
    command.cwd = support.scratch()
    support.write(command.cwd .. "/top-secret.lua", "os.exit(3)")
    return (support.output(command):gsub("\n$", ""))
  end

  it("in bash offers tools, scripts, a tool's options, and commands after --", function()
    assert.equal("top topdown top-secret.lua", bash("to"))
    assert.equal("--inclusive", bash("profile", "--inc"))
    assert.equal("when", bash("show", "wh"))
    assert.matches("sha256sum", bash("stat", "--", "sha256s"))
    assert.matches("%-p", bash("top-secret.lua", "-"))
  end)

  it("in zsh offers tools and their options", function()
    support.need("zsh")
    local environment = { PATH = support.build .. ":" .. os.getenv("PATH"), TERM = "xterm" }
    for line, answer in pairs({ ["kperf-lua topd"] = "topd?own", ["kperf-lua when --coo"] = "cooldown" }) do
      local command =
        { "zsh", "-fc", ZSH, "zsh", PACKAGING .. "completion.zsh", line, answer, env = environment }
      assert.matches((answer:gsub("?", "\a")), support.output(command))
    end
  end)
end)
