# Checks the structure of host/ and lua/. Each check prints what it finds, and then fails.
# shellcheck shell=bash

# Prints "includer included" for each include of one of the host's headers. NAME.c and NAME.h are
# one module, so the paths have no extensions.
module_includes() {
    (cd host && grep -rEo --include='*.[ch]' '^#include "[^"]+"' .) |
        sed -E 's|^\./(.*)\.[ch]:#include "(.*)\.h"|\1 \2|'
}

# The same between the directories that hold the modules.
directory_includes() {
    module_includes | grep -E '/.* .*/' | sed -E 's|/[^/ ]*( \|$)|/\1|g'
}

# tsort lists the members of each cycle, and takes a pair of equal names as no edge.
include_cycles() {
    { module_includes && directory_includes; } | tsort >/dev/null
}

# Only a tag that is private to one .c file, and so lacks the prefix, may be used again in another.
repeated_tags() {
    grep -rE --include='*.[ch]' -o '\b(struct|union|enum) \w+ \{' host |
        awk -F '[: ]' '
            { count[$3]++; files[$3] = files[$3] " " $1 }
            $1 ~ /\.h$/ || $3 ~ /^kp_/ { is_shared[$3] = 1 }
            END {
                for (tag in is_shared)
                    if (count[tag] > 1) { print tag " is defined in" files[tag]; found = 1 }
                exit found
            }'
}

lua_layers() {
    find lua/kperf -name '*.lua' | LC_ALL=C sort | xargs luajit scripts/lib/layers.lua
}
