# The Debian and Ubuntu packages that each job needs.
# shellcheck shell=bash disable=SC2034

codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)

# What the host and the unit tests link to. The guest's sysroot has these for arm64.
library_packages=(
    libluajit-5.1-dev libuv1-dev lua-luv-dev lua-cjson-dev lua-argparse
    libdw-dev libelf-dev libdebuginfod-dev libiberty-dev libc++abi-19-dev libmd-dev
    libbpf-dev libpfm4-dev
    libutf8proc-dev libxxhash-dev libdeflate-dev liblzma-dev libzstd-dev zlib1g-dev
    libsqlite3-dev libcapstone-dev libedit-dev
)

# Ubuntu ships perf and bpftool with each kernel, and Chromium only as a snap.
if grep -qs '^ID.*ubuntu' /etc/os-release; then
    perf_package=linux-tools-$(uname -r) bpftool_package=$perf_package browser_packages=()
else
    perf_package=linux-perf bpftool_package=bpftool browser_packages=(chromium firefox-esr)
fi

# Older releases have no library of llhttp (scripts/lib/setup.sh fetches its source), and their
# default libc++abi is too old. Later ones have renamed some libraries.
case $codename in
bullseye | bookworm | jammy) llhttp_packages=() cxxabi=libc++abi-19-dev t64='' ;;
noble) llhttp_packages=() cxxabi=libc++abi-19-dev t64=t64 ;;
*) llhttp_packages=(libllhttp-dev) cxxabi=libc++abi-dev t64=t64 ;;
esac

build_packages=(
    gcc libc6-dev cmake ninja-build pkg-config luajit clang "$bpftool_package"
    "${library_packages[@]/libc++abi-19-dev/$cxxabi}" "${llhttp_packages[@]}"
)

packaging_packages=(dpkg-dev file binutils mmdebstrap patchelf)

demo_packages=(perl-base)

# The test frameworks; the tools that make specs' inputs; independent readers of our output.
test_packages=(
    zsh man-db libcmocka-dev lua-busted libpfm4 libc6-dbg systemtap-sdt-dev e2fsprogs mount strace
    g++ golang-go rustc nodejs binutils lld mold dwz debuginfod xz-utils bsdutils util-linux iproute2 zstd
    musl-tools openssl libgmp-dev libjemalloc2 "libtcmalloc-minimal4$t64"
    "$perf_package" llvm elfutils jq sqlite3 protobuf-compiler libxml2-utils "${browser_packages[@]}"
    llvm-19 bolt-19 python3 libpython3-dev default-jdk-headless
)
# It has dwp, which was in binutils.
[[ $codename != trixie ]] || test_packages+=(binutils-gold)

lint_packages=(libcmocka-dev clang-format clang-tidy lua-check shellcheck git jq nodejs)
lint_conda_packages=(stylua=2.5.2 lua-language-server=3.17.1)
lint_npm_packages=(@biomejs/biome@2.6.12 typescript@5.9.3)

sanitizer_packages=(libclang-rt-dev llvm)

# The peers, and the real programs that they and we are timed on.
bench_packages=(
    libcmocka-dev binutils llvm llvm-19 elfutils sqlite3
    heaptrack default-jdk-headless
    g++ git perl python3 redis-server redis-tools xz-utils libc6-dbg librados2 librados2-dbg libbpf-tools
)

guest_packages=(
    qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross debian-archive-keyring cpio kmod
    xz-utils make golang-go default-jdk-headless
)
