# The Debian and Ubuntu packages that each job needs.
# shellcheck shell=bash disable=SC2034

# What the host and the unit tests link to. The guest's sysroot has these for arm64.
library_packages=(
    libluajit-5.1-dev libuv1-dev lua-luv-dev lua-cjson-dev lua-argparse
    libdw-dev libelf-dev libdebuginfod-dev libiberty-dev
    libbpf-dev libpfm4-dev libtraceevent-dev
    libsqlite3-dev libutf8proc-dev libxxhash-dev libdeflate-dev liblzma-dev libzstd-dev zlib1g-dev
)

build_packages=(gcc libc6-dev cmake ninja-build pkg-config clang "${library_packages[@]}")

demo_packages=(xz-utils)

# Ubuntu ships perf with each kernel.
perf_package=linux-perf
if grep -qs '^ID.*ubuntu' /etc/os-release; then
    perf_package=linux-tools-$(uname -r)
fi

# The test frameworks, and the independent readers and real programs that specs compare with.
test_packages=(
    libcmocka-dev lua-busted "$perf_package" g++ binutils llvm lld elfutils dwz debuginfod
    libpfm4 libc6-dbg jq sqlite3 libxml2-utils xz-utils clang mold golang-go rustc nodejs
)

lint_packages=(libcmocka-dev clang-format clang-tidy lua-check shellcheck git)
lint_conda_packages=(stylua=2.5.2 lua-language-server=3.17.1)

sanitizer_packages=(libclang-rt-dev llvm)

bench_packages=("${test_packages[@]}" librados2 librados2-dbg python3 redis-server redis-tools)

guest_packages=(
    qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross debian-archive-keyring cpio kmod
    xz-utils
)
