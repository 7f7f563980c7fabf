# The Debian and Ubuntu packages that each job needs.
# shellcheck shell=bash disable=SC2034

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

# Older releases have llhttp's C source, for any architecture, in the package of its generator.
llhttp_package=libllhttp-dev
if grep -qsE '^VERSION_CODENAME=(bookworm|jammy|noble)' /etc/os-release; then
    llhttp_package=node-llhttp
fi

build_packages=(
    gcc libc6-dev cmake ninja-build pkg-config luajit clang "$bpftool_package" "${library_packages[@]}"
    "$llhttp_package"
)

packaging_packages=(dpkg-dev file binutils)

demo_packages=(perl-base)

# The test frameworks; the tools that make specs' inputs; independent readers of our output.
test_packages=(
    zsh man-db libcmocka-dev lua-busted libpfm4 libc6-dbg systemtap-sdt-dev e2fsprogs mount strace
    g++ golang-go rustc nodejs binutils lld mold dwz debuginfod xz-utils bsdutils util-linux iproute2 zstd
    musl-tools openssl libgmp-dev libjemalloc2 libtcmalloc-minimal4
    "$perf_package" llvm elfutils jq sqlite3 protobuf-compiler libxml2-utils "${browser_packages[@]}"
    llvm-19 bolt-19 python3 libpython3-dev openjdk-17-jdk-headless
)

lint_packages=(libcmocka-dev clang-format clang-tidy lua-check shellcheck git jq nodejs)
lint_conda_packages=(stylua=2.5.2 lua-language-server=3.17.1)
lint_npm_packages=(@biomejs/biome@2.6.12 typescript@5.9.3)

sanitizer_packages=(libclang-rt-dev llvm)

# The peers, and the real programs that they and we are timed on.
bench_packages=(
    libcmocka-dev binutils llvm llvm-19 elfutils sqlite3
    heaptrack openjdk-17-jdk-headless
    g++ python3 redis-server redis-tools xz-utils libc6-dbg librados2 librados2-dbg libbpf-tools
)

guest_packages=(
    qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross debian-archive-keyring cpio kmod
    xz-utils make golang-go openjdk-17-jdk-headless
)
