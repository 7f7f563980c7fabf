-- Recordings of real programs of different kinds, for the benchmarks of tools, formats and Tables.
-- They are kept in build/bench/recordings; delete that to make them anew.
local bench = require("bench")
local kperf = require("kperf")
local support = require("support")

local M = {}

M.HZ = 20000
M.SMALL = 2000

M.CXX_SOURCE = [[
#include <future>
#include <map>
#include <regex>
#include <unordered_map>
bool found(const std::string &text) { return std::regex_search(text, std::regex(text)); }
auto later(std::map<std::string, std::unordered_map<int, std::string>> all)
{
    return std::async([all] { return found(all.begin()->first); });
}
]]

local SQL = [[
CREATE TABLE item(id INTEGER PRIMARY KEY, buyer INT, price REAL, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)
  INSERT INTO item SELECT i, random() % 5000, random() % 999 / 7.0, hex(randomblob(12)) FROM n;
CREATE INDEX by_buyer ON item(buyer, price);
SELECT buyer, json_group_array(price), rank() OVER (ORDER BY sum(price)) FROM item GROUP BY 1;
SELECT count(*) FROM item a JOIN item b USING (buyer) WHERE a.note LIKE '%AB%' AND a.price < b.price;
CREATE VIRTUAL TABLE words USING fts5(note);
INSERT INTO words SELECT note FROM item;
UPDATE item SET note = lower(note) WHERE id % 3 = 0;
]]

local PYTHON_SOURCE = [[
import argparse, ast, difflib, inspect, json, pydoc, re
text = ast.unparse(ast.parse(inspect.getsource(argparse)))
words = json.loads(json.dumps(sorted(re.findall(r"\w+", text + pydoc.render_doc(pydoc)))))
difflib.SequenceMatcher(None, words[:6000], words[500:6500]).ratio()
]]

local PERL_SOURCE = [[
use Data::Dumper; use JSON::PP; use Pod::Text; use Text::Wrap;
my $parser = Pod::Text->new;
$parser->output_string(\my $text);
$parser->parse_file($INC{"JSON/PP.pm"});
my %counts;
$counts{lc $_}++ for wrap("", "", $text x 5) =~ /\w+/g;
Dumper(JSON::PP->new->decode(JSON::PP->new->canonical->encode([(\%counts) x 20])));
]]

local function with_file(name, text)
  return support.write(support.scratch() .. "/" .. name, text)
end

-- `job` gives a command that takes a few seconds at most. The code was tuned on the first four, and
-- never on the rest.
M.PROGRAMS = {
  {
    name = "g++",
    samples = 650000,
    job = function()
      return { "g++", "-O2", "-g", "-c", "-o", "/dev/null", with_file("unit.cc", M.CXX_SOURCE) }
    end,
  },
  {
    name = "sqlite3",
    samples = 300000,
    job = function()
      return { "sqlite3", ":memory:", ".read " .. with_file("job.sql", SQL) }
    end,
  },
  {
    name = "python3",
    samples = 300000,
    job = function()
      -- The distribution's, even where another comes first on PATH.
      return { "env", "PATH=/usr/bin", "python3", "-c", PYTHON_SOURCE }
    end,
  },
  {
    name = "jdeps",
    samples = 300000,
    job = function()
      return { "jdeps", "-verbose:class", "--module", "java.desktop" }
    end,
  },
  {
    name = "perl",
    samples = 300000,
    job = function()
      return { "perl", "-e", PERL_SOURCE }
    end,
  },
  {
    name = "git",
    samples = 300000,
    job = function()
      -- On this project's own history.
      return { "git", "--no-pager", "log", "--patch", "--stat", "--find-copies", "--max-count=300" }
    end,
  },
}

local function record(program, path)
  local job = support.prefixed({ "sh", "-c", 'while "$@"; do :; done', "sh" }, program.job())
  support.need(program.name)
  job.stdout = false
  local target, count = kperf.launch(job), 0
  local source = kperf.sample({ target = target, event = "cpu-clock", hz = M.HZ, stack = true }):record(path)
  for rows in source:batches() do
    count = count + #rows
    if count >= program.samples then
      break
    end
  end
  source:stop()
  assert(count >= program.samples, program.name .. " failed")
  bench.figure("samples lost while streaming them to .data", source:stats().lost, { at_most = 0 })
  source:close()
  target:close()
end

-- The path of a .data with the first `samples` of a program, all by default.
function M.path(program, samples)
  local directory = bench.helper("recordings")
  local whole = ("%s/%s.data"):format(directory, program.name)
  local part = samples and ("%s/%s-%d.data"):format(directory, program.name, samples)
  if not support.exists(whole) then
    kperf.uv.fs_mkdir(directory, tonumber("700", 8))
    record(program, whole .. ".new.data")
    assert(os.rename(whole .. ".new.data", whole))
  end
  if part and not support.exists(part) then
    kperf.open(whole):table():head(samples):save(part)
  end
  return part or whole
end

-- Declares a benchmark for each program, small and large. `fn(path, is_large, program)` runs it.
function M.cases(title, fn)
  for _, program in ipairs(M.PROGRAMS) do
    for _, is_large in ipairs({ false, true }) do
      local samples = is_large and program.samples or M.SMALL
      bench.case(("%s: %d samples of %s"):format(title, samples, program.name), function()
        fn(M.path(program, not is_large and samples or nil), is_large, program)
      end)
    end
  end
end

return M
