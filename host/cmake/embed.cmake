# kp_embed(target array NAME FILE [NAME FILE]...)
#
# Compiles files into `target` as `const struct kp_embedded array[]` (base/embedded.h).
function(kp_embed target array)
  set(pairs ${ARGN})
  set(index 0)
  set(code "#include \"base/embedded.h\"\n")
  while(pairs)
    list(POP_FRONT pairs name path)
    set(label ${array}_${index})
    string(APPEND code
      "__asm__(\".pushsection .rodata\\n.balign 8\\n${label}: .incbin \\\"${path}\\\"\\n\"\n"
      "        \"${label}_end: .byte 0\\n.popsection\");\n"
      "extern const char ${label}[], ${label}_end[];\n")
    string(APPEND entries "    {\"${name}\", ${label}, ${label}_end},\n")
    list(APPEND paths ${path})
    math(EXPR index "${index} + 1")
  endwhile()
  string(APPEND code "const struct kp_embedded ${array}[] = {\n${entries}    {0},\n};\n")

  set(source ${PROJECT_BINARY_DIR}/generated/${array}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT "${code}" @ONLY)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${paths}")
  target_sources(${target} PRIVATE ${source})
endfunction()
