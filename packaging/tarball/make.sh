# Makes the tarball that runs on Debian 11 and later systems, with nothing installed. Source it after
# scripts/lib/setup.sh.
# shellcheck shell=bash disable=SC2154 # $codename is that of scripts/lib/packages.sh.

# The host loads these on first use. Those of Debian 12 that need no newer glibc are taken from the
# build; the others, with all that they link to, from Debian 11.
own_libraries=(libcapstone.so.4 libpfm.so.4)
old_libraries=(libdebuginfod.so.1 libedit.so.2)

# The archives and libraries of later releases call more of a later glibc.
can_make_portable_tarball() {
    [[ $codename == bookworm ]]
}

# oldest_sysroot ARCHITECTURE: prints a directory with Debian 11's glibc and those libraries.
oldest_sysroot() {
    local architecture=$1
    cached "sysroot-bullseye-$architecture" "$(declare -f unpack_oldest_sysroot)" unpack_oldest_sysroot
}

unpack_oldest_sysroot() {
    local link
    say "Fetching Debian 11's libraries for $architecture"
    # shellcheck disable=SC2016
    mmdebstrap --quiet --variant=extract --architectures="$architecture" --skip=check/qemu \
        --include=libc6-dev,libbz2-dev,libdebuginfod1,libedit2 \
        --extract-hook='cd "$1/var/cache/apt/archives" && ls -- *.deb >"$1/packages"' bullseye "$1" "$(debian_mirror)"
    find "$1"/lib* "$1/usr/lib" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$1$(readlink "$link")" "$link"
    done
}

# bundle SYSROOT DIRECTORY SONAME...: copies libraries and those that they need, but for the C runtime.
bundle() {
    local sysroot=$1 directory=$2 name needed
    for name in "${@:3}"; do
        [[ ! -e $directory/$name && ! $name =~ ^(ld-linux|lib(c|dl|m|pthread|resolv|rt|gcc_s)\.so) ]] || continue
        install -m 644 "$(find "$sysroot"{,/usr}/lib/*-linux-gnu/ -maxdepth 1 -name "$name" -print -quit)" "$directory/$name"
        mapfile -t needed < <(patchelf --print-needed "$directory/$name")
        # shellcheck disable=SC2016
        patchelf --set-rpath '$ORIGIN' "$directory/$name"
        bundle "$sysroot" "$directory" "${needed[@]}"
    done
}

# add_licenses BUILD_SYSROOT OLD_SYSROOT DIRECTORY: the terms of what only the tarball has.
add_licenses() {
    local package file
    for package in libcapstone4 libpfm4 libdw1 libelf1 libdeflate0 liblzma5 libzstd1 zlib1g; do
        install -Dm 644 "$1/usr/share/doc/$package/copyright" "$3/$package"
    done
    for file in "$2"/usr/share/doc/{lib,zlib}*/copyright; do
        install -Dm 644 "$file" "$3/debian-11/$(basename "${file%/*}")"
    done
    grep -E '^z?lib' "$2/packages" >"$3/debian-11/VERSIONS"
    cp -RL /usr/share/common-licenses "$3"
}

# make_portable_tarball BUILD ARCHITECTURE DIRECTORY
make_portable_tarball() (
    local build=$1 old stage name system
    old=$(oldest_sysroot "$2")
    configure "$build" -DKPERF_TARBALL_SYSROOT="$old"
    compile "$build" --target kperf-lua kperf-lua-tarball
    name=$(sed -n 's/^set(CPACK_PACKAGE_FILE_NAME "\(.*\)")$/\1/p' "$build/CPackConfig.cmake")
    system=$(sed -n 's/^CMAKE_SYSROOT:[A-Z]*=//p' "$build/CMakeCache.txt")

    stage=$(mktemp -d)
    trap 'rm -rf "$stage"' EXIT
    DESTDIR=$stage cmake --install "$build" --prefix /usr/local >/dev/null
    local prefix=$stage/usr/local
    install --strip --strip-program="$(sed -n 's/^CMAKE_STRIP:FILEPATH=//p' "$build/CMakeCache.txt")" \
        "$build/kperf-lua-tarball" "$prefix/bin/kperf-lua"
    mkdir "$prefix/lib/kperf-lua"
    bundle "$system" "$prefix/lib/kperf-lua" "${own_libraries[@]}"
    bundle "$old" "$prefix/lib/kperf-lua" "${old_libraries[@]}"
    add_licenses "$system" "$old" "$prefix/share/doc/kperf-lua/licenses"
    mv "$prefix" "$stage/$name"
    tar --create --gzip --file "$3/$name.tar.gz" --owner=0 --group=0 --mode=a+rX,go-w --directory "$stage" "$name"
)
