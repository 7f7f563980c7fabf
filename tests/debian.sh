# Clean roots of Debian's releases, and the stage of scripts/test that builds and tests in the newer
# ones. Source it after scripts/lib/setup.sh.
# shellcheck shell=bash disable=SC2154 # $root is that of scripts/lib/setup.sh.

# Fails, having reported a skip, unless this user can make a root and enter it.
can_enter_roots() {
    ((EUID == 0)) && grep -qx ID=debian /etc/os-release && return
    printf '%s\n' "SKIP making a clean root needs Debian, and root" "0 passed, 0 failed, 1 skipped"
    return 1
}

# in_root DIRECTORY COMMAND...: the mounts are private, and go with the command. Unlike chroot,
# pivot_root lets it make namespaces of its own.
in_root() {
    local data=${KPERF_TEST_DATA:-$root/../shared/data}
    # shellcheck disable=SC2016
    unshare --mount sh -ec '
        mount --bind "$0" "$0" && cd "$0" && mkdir -p proc sys dev mnt data
        for name in proc sys dev; do mount --rbind /$name $name; done
        if [ -d "$1" ]; then mount --bind -o ro "$1" data; else rmdir data; fi
        pivot_root . mnt && /bin/umount --lazy /mnt
        shift
        exec /usr/bin/env -i PATH=/usr/bin:/usr/sbin:/bin HOME=/root LANG=C.UTF-8 KPERF_TEST_DATA=/data "$@"
    ' "$1" "$data" "${@:2}"
}

make_root_with_apt() {
    say "Fetching Debian $suite"
    # The mirror is the one that the machine's apt uses, on the same terms.
    mmdebstrap --quiet --variant=apt --include=mount --dpkgopt=force-unsafe-io \
        --aptopt=<(apt-config dump Acquire::Check-Valid-Until Acquire::http) "$suite" "$1" "$(debian_mirror)"
}

# in_debian SUITE SCRIPT: runs shell code in a checkout of the last commit, on that release as it is today.
in_debian() {
    local suite=$1 system
    system=$(cached "root-$suite" "$(declare -f make_root_with_apt)" make_root_with_apt)
    git init --quiet "$system/checkout"
    git -C "$system/checkout" fetch --quiet --depth 1 "$root" HEAD
    git -C "$system/checkout" checkout --quiet --force FETCH_HEAD
    in_root "$system" sh -c 'apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq dist-upgrade >/dev/null'
    in_root "$system" bash -ec "cd /checkout; $2"
}

tests_on_debian_13() {
    can_enter_roots || return 0
    in_debian trixie 'scripts/test unit specs'
}

demo_on_debian_testing() {
    can_enter_roots || return 0
    in_debian testing scripts/demo
    echo "1 passed, 0 failed, 0 skipped"
}

demo_on_debian_11() {
    can_enter_roots || return 0
    local said
    ! said=$(in_debian bullseye scripts/demo 2>&1) || die "scripts/demo works on Debian 11: raise the oldest release here."
    [[ $(tail -n 1 <<<"$said") == demo:*"use the tarball"* ]] || die "scripts/demo does not say what to do:" "$said"
    echo "1 passed, 0 failed, 0 skipped"
}
