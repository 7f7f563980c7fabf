#!/bin/bash
# Usage: tests/tarball/checks.sh ROOT
#
# Enters a root that tests/install.sh has filled, with mounts and a network of its own, and tries there
# each part of the tarball that needs a library.
# shellcheck disable=SC2016
set -u

if (($#)); then
    exec unshare --mount --net sh -ec '
        for name in proc sys dev; do mount --rbind /$name "$0/$name"; done
        mount -t tmpfs tmpfs "$0/tmp"
        exec chroot "$0" env -i PATH=/tmp/kperf-lua/bin:/usr/bin:/bin HOME=/tmp /opt/checks.sh' "$1"
fi

passed=0 failed=0

# prints TITLE PATTERN COMMAND...
prints() {
    local output
    if output=$(timeout 600 "${@:3}" 2>&1) && grep -Eq "$2" <<<"$output"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        printf 'FAIL %s: wanted /%s/ in\n%s\n' "$1" "$2" "$output"
    fi
}

# In the guest, the root is on the machine's disk.
cp -a /opt/. /tmp
cd /tmp || exit

prints "the root is Debian 11's" '^glibc 2\.31$' getconf GNU_LIBC_VERSION
prints "names and lines" '^Cache::lookup +\S+/server\.c +[0-9]+ ' kperf-lua profile --by func,file,line -- ./server
prints "annotate" '0x[0-9a-f]+  (add|cmp|ldr|mov) ' kperf-lua annotate hash_probe -- ./server
prints "the preloaded library" '^handle +[0-9.]+ [MG]iB' kperf-lua heap --method preload -- ./server
prints "the preloaded library, in the root's own program" '^Allocated +[1-9]' kperf-lua heap --method preload -c 1 -- ls /
prints "probes" '^3$' kperf-lua -e '
    local bpf = require("kperf.bpf")
    local writes = bpf.count({ "fd" })
    bpf.on("tracepoint:syscalls:sys_enter_write", function(e) writes:add(e.fd) end)
    print(writes:collect():where({ fd = 1 }):sum("count"))' -- dd if=/dev/zero of=/dev/null count=3 status=none
prints "the names of errors" ENOENT kperf-lua syscalls --list -- sh -c '! test -e /missing'
prints "vendors' event names" '^(skl::CYCLE_ACTIVITY|arm_n1::STALL_BACKEND)' env LIBPFM_ENCODE_INACTIVE=1 kperf-lua -e '
    local name = jit.arch == "x64" and "skl::CYCLE_ACTIVITY:STALLS_TOTAL" or "arm_n1::STALL_BACKEND"
    print(name, require("kperf.native.events").parse(name)[1].config)'
prints "the prompt" '\b1764\b' bash -c 'mkfifo keys; exec 3<>keys; script -qefc kperf-lua /dev/null <&3 | tee terminal &
    until grep -qs "> " terminal || ! jobs -r | grep -q .; do sleep 0.1; done
    printf "print(42 * 42) os.exit(0)\r" >&3; wait'
prints "debuginfod" '/server\.c$' kperf-lua debuginfod.lua server kperf-lua -e '
    local symbols = require("kperf").symbols("stripped")
    print(symbols:resolve(symbols:address("hash_probe"))[1].file)'
prints "a C module, and the FFI" '^42.1\.2\.11$' env 'LUA_CPATH=/tmp/?.so' kperf-lua -e '
    local ffi = require("ffi")
    ffi.cdef("const char *zlibVersion(void);")
    print(require("module"), ffi.string(ffi.load("libz.so.1").zlibVersion()))'
chown 1 kperf-lua/lib
prints "libraries of another owner" '^false' kperf-lua -e 'print(pcall(require("ffi").load, "libedit.so.2"))'

echo "$passed passed, $failed failed, 0 skipped"
((failed == 0))
