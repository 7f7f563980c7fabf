# Completion of kperf-lua for bash. Tools and their options come from --help, so they are never stale.
# shellcheck shell=bash

_kperf_lua_tools() {
    "$1" --help 2>/dev/null | sed -n '/^Tools/,/^$/s/^  \([[:alnum:]][[:alnum:]_.-]*\) .*/\1/p'
}

_kperf_lua() {
    local program=$1 word=$2 previous=$3 index tool='' choices=''
    COMPREPLY=()
    for ((index = 1; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]]; then
            ((index + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
            return
        fi
    done
    # A script is never run to learn its options.
    if ((COMP_CWORD > 1)) && _kperf_lua_tools "$program" | grep -qxF -- "${COMP_WORDS[1]}"; then
        tool=${COMP_WORDS[1]}
    fi

    if [[ $previous == -p ]]; then
        choices=$(cd /proc && echo [0-9]*)
    elif [[ $word == -* ]]; then
        choices=$("$program" ${tool:+"$tool"} --help 2>/dev/null |
            sed -En 's/^   (-[-a-zA-Z0-9]+)(, (--[-a-z0-9]+))?.*/\1 \3/p')
    elif ((COMP_CWORD == 1)) || [[ $tool == show ]]; then
        choices=$(_kperf_lua_tools "$program")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    ((COMP_CWORD > 1)) || mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -X '!*.lua' -- "$word")
}

complete -o default -F _kperf_lua kperf-lua
