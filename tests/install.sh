# The checks of scripts/test that the product can be installed. Source it after scripts/lib/setup.sh.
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
    if ((EUID != 0)) || ! grep -qx ID=debian /etc/os-release; then
        printf '%s\n' "SKIP making a clean root needs Debian, and root" "0 passed, 0 failed, 1 skipped"
        return
    fi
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
    tar -xOf build/packages/*-aarch64.tar.gz --wildcards '*/bin/kperf-lua' | cmp - "$scratch/arm64/usr/bin/kperf-lua"
    echo "1 passed, 0 failed, 0 skipped"
}
