# Fetches the guest's parts from Debian into the cache, without root and without touching the
# machine's own apt state. Source it after scripts/lib/setup.sh.
# shellcheck shell=bash disable=SC2030,SC2031,SC2154 # Fetchers run in the subshell of with_apt.

release=bookworm
declare -A kernel_suites=([5.10]=bullseye [6.1]=$release [6.12]=$release-backports)

# Programs for the specs to use, beside the libraries of the host.
guest_programs=(
    bash dash coreutils findutils grep sed mawk mount util-linux kmod procps xz-utils tar e2fsprogs
    linux-perf libpfm4 lua-busted jq sqlite3 strace
)

# What mounts the machine's directories in the guest.
boot_modules=(virtio_mmio 9pnet_virtio 9p)

# with_apt SUITE FUNCTION DIR: calls FUNCTION with apt set up for arm64, and unpacks into DIR
# the packages that it leaves in the working directory.
with_apt() (
    local suite=$1 fetch=$2 directory=$3 state=$3/apt mirror package
    mirror=$(debian_mirror)
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
        >"$state/sources.list"
    apt_options=(
        -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
        -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true
        -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-
    )
    apt-get "${apt_options[@]}" -qq --error-on=any update
    cd "$state/archives" || exit
    "$fetch"
    for package in *.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$directory/files"
    done
    rm -r "$state"
)

# Makes DIRECTORY/files, a root whose /bin, /sbin and /lib lead into /usr.
make_root() {
    local name
    for name in bin sbin lib; do
        mkdir -p "$1/files/usr/$name"
        ln -s "usr/$name" "$1/files/$name"
    done
}

# Writes an archive for the initramfs of the paths on standard input.
pack() {
    cpio --quiet --create --format=newc --owner=0:0
}

fetch_system() {
    apt-get "${apt_options[@]}" -qq --download-only --no-install-recommends install \
        libc6-dev libcmocka-dev systemtap-sdt-dev "${library_packages[@]}" "${guest_programs[@]}"
}

# DIRECTORY/files is the sysroot to build against, and DIRECTORY/system.cpio its part that runs.
make_system() (
    say "Fetching Debian $release for arm64"
    make_root "$1"
    with_apt "$release" fetch_system "$1"
    cd "$1/files" || exit
    local link
    find . -type l -lname '/*' | while read -r link; do
        ln -sfn "$(realpath -ms --relative-to="$(dirname "$link")" ".$(readlink "$link")")" "$link"
    done
    ln -s mawk usr/bin/awk
    find . -regextype posix-extended \
        -regex './usr/(include|share/(doc|info|locale|man)|(bin|lib|share)/(python|perl).*|lib/.*/(gconv|perl.*))' \
        -prune -o ! -name '*.a' -print | pack >../system.cpio
)

fetch_java() {
    apt-get "${apt_options[@]}" -qq download openjdk-17-jre-headless
}

# DIRECTORY/files has a Java runtime. It is too large to join the initramfs.
make_java() (
    say "Fetching Java for arm64"
    make_root "$1"
    with_apt "$release" fetch_java "$1"
    cd "$1/files/usr/lib/jvm/java-17-openjdk-arm64" || exit
    cp --remove-destination lib/jvm.cfg-default lib/jvm.cfg
)

fetch_kernel() {
    local image
    image=$(apt-cache "${apt_options[@]}" show linux-image-arm64 | sed -n 's/^Depends: \([^ ,]*\).*/\1/p')
    [[ $image == linux-image-$kernel.* ]] || die "Debian's ${kernel_suites[$kernel]} has $image, not $kernel."
    apt-get "${apt_options[@]}" -qq download "$image"
}

# DIRECTORY/image boots, DIRECTORY/modules is its /lib/modules, and DIRECTORY/boot.cpio has the modules
# that mount that, numbered in the order of loading.
make_kernel() (
    say "Fetching Linux $kernel for arm64"
    make_root "$1"
    with_apt "${kernel_suites[$kernel]}" fetch_kernel "$1"
    cd "$1" || exit
    local version module number=10 PATH=$PATH:/usr/sbin:/sbin
    version=$(ls files/lib/modules)
    depmod --basedir files "$version"
    mkdir boot
    for module in $(modprobe --dirname files --set-version "$version" --show-depends --all \
        "${boot_modules[@]}" | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
        xz --decompress --force --stdout "$module" >"boot/$number.ko"
        number=$((number + 1))
    done
    find boot | pack >boot.cpio
    mv "files/boot/vmlinuz-$version" image
    mv files/usr/lib/modules modules
    rm -r files boot
)

# A part is fetched anew when the code or the lists that make it change.
system_directory() {
    local recipe
    recipe=$(declare -f with_apt make_root pack fetch_system make_system)
    cached arm64-system "$recipe $release ${library_packages[*]} ${guest_programs[*]}" make_system
}

java_directory() {
    cached arm64-java "$(declare -f with_apt make_root fetch_java make_java) $release" make_java
}

kernel_directory() {
    local kernel=$1 recipe
    recipe=$(declare -f with_apt make_root pack fetch_kernel make_kernel)
    cached "arm64-linux-$kernel" "$recipe ${kernel_suites[$kernel]} ${boot_modules[*]}" make_kernel
}
