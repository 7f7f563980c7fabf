# The checks of scripts/test that the product can be installed. Source it after scripts/lib/setup.sh,
# packaging/tarball/make.sh and tests/debian.sh.
# shellcheck shell=bash disable=SC2154 # $scratch is that of scripts/lib/steps.sh.

# profiles_xz COMMAND...: the kperf-lua that COMMAND runs names the hot library of a real program.
profiles_xz() {
    local report
    report=$("$@" profile -o profile.html -- sh -c 'head -c 1000000 /dev/urandom | xz -9 >/dev/null')
    grep -q lzma <<<"$report" || die "the profile of xz does not name liblzma:" "$report"
}

# runs_rock PREFIX: the example that was installed there is a package for LuaRocks, and the binary finds it.
runs_rock() {
    local tree=$scratch/rocks example=$1/share/kperf-lua/examples/library report
    (cd "$example" && luarocks --lua-version 5.1 --tree "$tree" make >/dev/null)
    local kperf=(env -i PATH=/usr/bin:/bin "LUA_PATH=$(luarocks --lua-version 5.1 --tree "$tree" path --lr-path);;" "$1/bin/kperf-lua")
    report=$("${kperf[@]}" --help)
    grep -q '^  runnable  *Shows' <<<"$report" || die "--help lacks the rock's tool:" "$report"
    report=$("${kperf[@]}" runnable -d 100ms)
    grep -Eq '^[1-9][0-9]* readings?$' <<<"$report" || die "the rock's source gave no rows:" "$report"
    report=$("${kperf[@]}" stat -M slice -- true)
    grep -q ' slice$' <<<"$report" || die "stat lacks the rock's metric:" "$report"
    report=$("${kperf[@]}" test "$example/spec") || die "the rock's specs fail:" "$report"
}

# Leaves the packages of the last commit in $scratch/clone/build/packages.
install_from_clone() {
    local prefix=$scratch/prefix
    git clone --quiet "$root" "$scratch/clone"
    "$scratch/clone/scripts/package" >/dev/null
    cmake --install "$scratch/clone/build" --strip --prefix "$prefix" >/dev/null
    cd "$prefix" || return
    ! grep -qF "$scratch/clone" bin/kperf-lua || die "the installed binary refers to its checkout."
    grep -qF "ExecStart=$prefix/bin/kperf-lua " lib/systemd/system/kperf-lua-serve.service ||
        die "the service does not name the installed binary."
    profiles_xz env -i PATH=/usr/bin:/bin bin/kperf-lua
    runs_rock "$prefix"

    tar -xf "$scratch"/clone/build/packages/*.tar.gz
    profiles_xz env -i PATH=/usr/bin:/bin kperf-lua-*/bin/kperf-lua
    echo "3 passed, 0 failed, 0 skipped"
}

install_in_clean_root() {
    can_enter_roots || return 0
    local clean=$scratch/root deb
    deb=$(echo "$scratch"/clone/build/packages/*.deb)
    chmod a+rX "$scratch"
    # shellcheck disable=SC2016
    mmdebstrap --quiet --variant=essential --dpkgopt=force-unsafe-io --include="$deb" --include=xz-utils \
        --hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount \
        "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$clean" "$(debian_mirror)"
    # The mounts are private, and go with the command.
    # shellcheck disable=SC2016
    local inside=(unshare --mount sh -c 'for f in proc sys dev; do mount --rbind /$f "$0/$f"; done; exec chroot "$0" "$@"' "$clean")
    profiles_xz "${inside[@]}" kperf-lua
    # What is loaded on first use must have come with it.
    local library
    grep -aoE 'lib(capstone|debuginfod|edit|pfm)\.so\.[0-9]+' "$clean/usr/bin/kperf-lua" | while read -r library; do
        compgen -G "$clean/usr/lib/*/$library" >/dev/null || die "the package does not bring $library."
    done
    echo "1 passed, 0 failed, 0 skipped"
}

packages_for_arm64() {
    scripts/package --arm64 >/dev/null
    dpkg-deb --extract build/packages/*_arm64.deb "$scratch/arm64"
    readelf --file-header "$scratch/arm64/usr/bin/kperf-lua" | grep -q AArch64 || die "the arm64 .deb is not."
    echo "1 passed, 0 failed, 0 skipped"
}

unpack_debian_11() {
    mmdebstrap --quiet --variant=extract --architectures="$architecture" --skip=check/qemu --include='?essential' \
        bullseye "$1" "$(debian_mirror)"
    rm -r "$1"/usr/share/{doc,locale,man}
    mkdir -p "$1"/{proc,sys,opt/kperf-lua}
}

# fill_debian_11 ARCHITECTURE COMPILER TARBALL: makes $scratch/ARCHITECTURE-11, with the essential packages
# and, in /opt, the tarball, its checks, and programs for that release.
fill_debian_11() {
    local architecture=$1 opt=$scratch/$1-11/opt old libraries
    cp -a "$(cached "essential-bullseye-$1" "$(declare -f unpack_debian_11)" unpack_debian_11)" "${opt%/opt}"
    tar --extract --file "$3" --directory "$opt/kperf-lua" --strip-components 1
    cp "$root"/tests/tarball/{checks.sh,debuginfod.lua} "$opt"
    old=$(oldest_sysroot "$1")
    libraries=$old/usr/lib/$("$2" -print-multiarch)
    local compile=("$2" -O1 --sysroot="$old" -B"$libraries" -L"$libraries")
    "${compile[@]}" -g "$root/tests/workloads/server.c" -o "$opt/server"
    "${compile[@]}" -shared -fPIC -I/usr/include/luajit-2.1 -x c - -o "$opt/module.so" <<<'#include <lua.h>
        int luaopen_module(lua_State *L) { lua_pushinteger(L, 42); return 1; }'
    "$("$2" -print-prog-name=strip)" "$opt/server" -o "$opt/stripped"
}

can_try_portable_tarball() {
    can_make_portable_tarball && return
    printf '%s\n' "SKIP the tarball for older systems is made on Debian 12" "0 passed, 0 failed, 1 skipped"
    return 1
}

tarball_in_debian_11() {
    can_try_portable_tarball && can_enter_roots || return 0
    local architecture
    architecture=$(dpkg --print-architecture)
    fill_debian_11 "$architecture" gcc "$scratch"/clone/build/packages/*.tar.gz
    "$root/tests/tarball/checks.sh" "$scratch/$architecture-11"
}

# On that release's kernel too. The guest sees the root where it would see the test data.
arm64_tarball_in_debian_11() {
    can_try_portable_tarball || return 0
    fill_debian_11 arm64 aarch64-linux-gnu-gcc build/packages/*-aarch64.tar.gz
    KPERF_TEST_DATA=$scratch/arm64-11 scripts/guest --kernel 5.10 -- tests/tarball/checks.sh /data
}
