# Builds the directories of tests/guest/modules as modules for the guest's kernel. Each has a Kbuild
# file. Source it after debian.sh.
# shellcheck shell=bash disable=SC2154

# The headers are arm64's, but the build tools that go with them must run on this machine.
fetch_headers() {
    local packages
    mapfile -t packages < <(apt-cache "${apt_options[@]}" depends "linux-headers-$version" |
        grep -Eo 'linux-(headers-.*-common|kbuild-.*)')
    ((${#packages[@]} == 2)) || die "Debian no longer has headers for Linux $version." \
        "  Delete $linux to fetch a newer kernel."
    apt_options+=(-o "APT::Architectures=arm64,$(dpkg --print-architecture)")
    apt-get "${apt_options[@]}" -qq --error-on=any update
    apt-get "${apt_options[@]}" -qq download "linux-headers-$version" "${packages[0]}" \
        "${packages[1]}:$(dpkg --print-architecture)"
}

# DIRECTORY/build is the tree that modules are built against.
make_headers() {
    say "Fetching the headers of Linux $version"
    make_root "$1"
    with_apt "${kernel_suites[$kernel]}" fetch_headers "$1"
    ln -s "files/usr/src/linux-headers-$version" "$1/build"
    sed -i "s| /usr/src/| $1/files/usr/src/|" "$1/build/Makefile"
}

make_module() {
    local headers
    headers=$(cached "arm64-headers-$version" "$(declare -f fetch_headers make_headers)" make_headers)
    say "Building the module ${source##*/} for Linux $version"
    cp -R "$source" "$1"
    make --silent -C "$headers/build/" M="$1" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- \
        CC=aarch64-linux-gnu-gcc CONFIG_DEBUG_INFO_BTF_MODULES= KCFLAGS=-Werror modules
}

# Prints the path of each module for the kernel in $linux.
module_files() {
    local version source content directory
    version=$(ls "$linux/modules")
    for source in "$root"/tests/guest/modules/*/Kbuild; do
        [[ -e $source ]] || continue
        source=${source%/*}
        content=$(cd "$source" && find . -type f -exec sha256sum {} + | sort)
        directory=$(cached "arm64-module-${source##*/}" "$version $content $(declare -f make_module)" make_module)
        printf '%s\n' "$directory"/*.ko
    done
}
