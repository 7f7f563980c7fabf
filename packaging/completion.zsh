#compdef kperf-lua
# Tools and their options come from --help, so they are never stale.

local -a tools choices
local dashes=${words[(i)--]} tool

if ((dashes < CURRENT)); then
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
  return
fi

tools=(${(f)"$($words[1] --help 2>/dev/null | sed -En '/^Tools/,/^$/s/^  ([[:alnum:]][[:alnum:]_.-]*) +/\1:/p')"})
# A script is never run to learn its options.
((CURRENT > 2)) && [[ -n ${tools[(r)${(b)words[2]}:*]} ]] && tool=$words[2]

if [[ $words[CURRENT-1] == -p ]]; then
  _pids
elif [[ $PREFIX == -* ]]; then
  choices=(${(f)"$($words[1] $tool --help 2>/dev/null | sed -En '
    s/^   (-[a-zA-Z]), (--[-a-z0-9]+)( [^ ]+)? *(.*)/\1:\4\n\2:\4/p
    s/^   (-[-a-zA-Z0-9]+)( [^ ]+)* *(.*)/\1:\3/p')"})
  _describe option choices
elif [[ $tool == show ]]; then
  _describe tool tools
elif ((CURRENT == 2)); then
  _describe tool tools
  _files -g '*.lua'
else
  _files
fi
