# What the scripts share: installing what is missing, and building. Source it from bash.
# shellcheck shell=bash

set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kperf-lua

# Distributions set this for every shell. Results must not depend on a server.
unset DEBUGINFOD_URLS

# shellcheck source=scripts/lib/packages.sh
source "$root/scripts/lib/packages.sh"

say() {
    printf '%s\n' "$@" >&2
}

die() {
    say "${0##*/}: $1" "${@:2}"
    exit 1
}

# Prints the comment at the top of the running script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# Installs those of these Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu. Going on as if the like of these were installed:" "  $*"
        return
    fi
    local present missing as_root=()
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    mapfile -t missing < <(printf '%s\n' "$@" | sort -u | grep -vxF "$present")
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "packages are missing, and so is sudo. As root, run:" "  apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    # An unrelated source that is out of reach must not stop us; a missing package will.
    "${as_root[@]}" apt-get -qq update >&2 || true
    local unknown
    unknown=$(apt-get install --simulate "${missing[@]}" 2>&1 | sed -En \
        "s/^E: (Unable to locate package (.*)|Package '(.*)' has no installation candidate)/\2\3/p" | xargs) || true
    [[ ! $unknown ]] ||
        die "apt has no $unknown. If this system is older than Debian 12 or Ubuntu 24.04, use the tarball: see docs/installing.md."
    say "Installing ${missing[*]}"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        -o Dpkg::Use-Pty=0 install --no-install-recommends "${missing[@]}" >/dev/null
}

debian_mirror() {
    local mirror=${KPERF_DEBIAN_MIRROR-}
    # shellcheck disable=SC2016
    [[ $mirror ]] || mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' |
        sed -n '\|/debian/$|{p;q}')
    [[ $mirror ]] || die "this needs Debian's packages, but apt knows no Debian mirror." \
        "  Set KPERF_DEBIAN_MIRROR to the address of one."
    echo "$mirror"
}

# Prints the path of a directory of the cache, which `make_it DIRECTORY` fills the first time.
# `key` is all that its content depends on. Several checkouts can call this at once.
cached() {
    local name=$1 key=$2 make_it=$3 directory
    directory=$cache/$name-$(sha256sum <<<"$key" | cut -c1-12)
    mkdir -p "$cache"
    (
        flock 9
        if [[ ! -e $directory/.complete ]]; then
            rm -rf "$directory"
            "$make_it" "$directory" >&2
            touch "$directory/.complete"
        fi
        echo "$directory"
    ) 9>"$directory.lock"
}

# from_conda NAME PACKAGE...: prints a directory of the cache that has these packages of conda-forge.
from_conda() {
    local wanted=("${@:2}")
    cached "$1" "${wanted[*]}" install_wanted_from_conda
}

install_wanted_from_conda() {
    command -v micromamba >/dev/null ||
        die "micromamba is missing, which brings ${wanted[*]} from conda-forge." \
            "  Install it as the Mamba project's manual says, or put those on PATH yourself."
    say "Installing ${wanted[*]}"
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${wanted[@]}"
}

# from_debian SUITE PACKAGE...: prints a directory of the cache with these packages of another release
# of Debian, unpacked. Their programs in usr/bin run from there, on that release's libraries.
from_debian() {
    local suite=$1 wanted=("${@:2}")
    cached "debian-$suite" "${wanted[*]}" unpack_wanted_from_debian
}

unpack_wanted_from_debian() {
    local libraries program
    libraries=$1/usr/lib/$(uname -m)-linux-gnu
    install_packages mmdebstrap patchelf debian-archive-keyring
    say "Fetching ${wanted[*]} of Debian $suite"
    mmdebstrap --quiet --variant=extract --include="${wanted[*]}" "$suite" "$1" "$(debian_mirror)"
    for program in "$1"/usr/bin/*; do
        [[ -L $program ]] || ! patchelf --print-interpreter "$program" &>/dev/null ||
            patchelf --set-interpreter "$libraries"/ld-linux-*.so.? --force-rpath --set-rpath "$libraries" "$program"
    done
    # LLVM's own search path would hide the programs'.
    find "$libraries" -maxdepth 1 -type f '(' -name 'libLLVM*.so*' -o -name 'libclang*.so*' ')' \
        -exec patchelf --remove-rpath {} +
}

# from_npm NAME PACKAGE...: prints a directory of the cache that has the programs of these npm packages.
from_npm() {
    local wanted=("${@:2}")
    echo "$(cached "$1" "${wanted[*]}" install_wanted_from_npm)/node_modules/.bin"
}

install_wanted_from_npm() {
    command -v npm >/dev/null || install_packages npm
    say "Installing ${wanted[*]}"
    npm install --silent --prefix "$1" --no-package-lock --no-audit --no-fund --ignore-scripts "${wanted[@]}"
}

# Installing the package would bring Node, which only generates the C source in it.
unpack_llhttp() {
    mkdir -p "$1"
    (cd "$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download node-llhttp) ||
        die "cannot download node-llhttp. As root, run:" "  apt-get update"
    dpkg-deb --extract "$1"/node-llhttp_*.deb "$1"
}

# configure DIRECTORY [CMAKE OPTION...]
configure() {
    local directory=$1 options=() llhttp='' messages
    [[ -e $directory/CMakeCache.txt ]] || options=(-G Ninja)
    if ((${#llhttp_packages[@]} == 0)) && [[ ! -e /usr/share/llhttp ]]; then
        llhttp=$(cached llhttp "$codename" unpack_llhttp)
    fi
    options+=(-DLLHTTP_PACKAGE="$llhttp")
    if ! messages=$(cmake -S "$root" -B "$directory" "${options[@]}" --log-level=NOTICE "${@:2}" 2>&1 >/dev/null); then
        die "$(sed -n 's/^Too old/too old/p' <<<"$messages" | grep . || echo "$messages")"
    fi
    [[ ! $messages ]] || say "$messages"
}

# compile DIRECTORY [OPTION OF cmake --build...]
compile() {
    say "Building ${1#"$root"/}"
    if [[ -t 2 ]]; then
        cmake --build "$@" --parallel "$(nproc)" >&2
    else
        cmake --build "$@" --parallel "$(nproc)" | sed '/^\[[0-9]*\/[0-9]*\] /d; /^ninja: no work/d' >&2
    fi
}

# build DIRECTORY [CMAKE OPTION...]
build() {
    configure "$@"
    compile "$1"
}

configure_sanitized() {
    configure build-sanitized -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
        -DCMAKE_C_FLAGS_DEBUG='-O1 -g' -DKPERF_SANITIZE=ON -DKPERF_TESTS=ON -DKPERF_WERROR=ON
}
