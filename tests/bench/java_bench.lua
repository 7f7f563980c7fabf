-- What sampling Java's stacks at 999 Hz costs the program and the profiler.
local bench = require("bench")
local support = require("support")

-- A fixed amount of work, 40 calls deep. It prints how long that took once it was warm.
local PROGRAM = [[
import java.util.*;
public class Work {
    static int deep(int depth, Random random) {
        if (depth > 0) return deep(depth - 1, random) + 1;
        TreeMap<String, Integer> counts = new TreeMap<>();
        for (int i = 0; i < 5000; i++) counts.merge("w" + random.nextInt(999), 1, Integer::sum);
        return counts.size();
    }
    public static void main(String[] args) {
        long began = 0;
        for (int turn = -1000; turn < 3000; turn++) {
            if (turn == 0) began = System.nanoTime();
            deep(40, new Random(turn));
        }
        long used = ProcessHandle.current().info().totalCpuDuration().get().toNanos();
        System.out.println("took " + (System.nanoTime() - began) + " used " + used);
    }
}
]]

bench.case("Java's stacks at 999 Hz", function()
  support.need("java", "javac")
  local folder = support.scratch()
  support.write(folder .. "/Work.java", PROGRAM)
  support.output({ "javac", folder .. "/Work.java" })
  local program = { "java", "-XX:+UseSerialGC", "-cp", folder, "Work" }
  local function contender(name, profiler)
    return {
      name = name,
      command = support.prefixed({ bench.helper("measure"), folder .. "/all", unpack(profiler) }, program),
      figures = function(result)
        local took, used = result.stdout:match("took (%d+) used (%d+)")
        local all = tonumber(support.read(folder .. "/all"):match(" (%d+)"))
        return { wall = tonumber(took), cpu = math.max(all - used, 0) }
      end,
    }
  end
  local script = ("kperf.sample({ hz = 999, stack = true }):collect():save(%q)"):format(folder .. "/a.folded")
  local alone, ours =
    bench.race({ contender("alone", {}), contender("kperf-lua", { support.binary, "-e", script, "--" }) })
  bench.ratio("wall", ours, alone, { at_most = 1.015 })
end)
