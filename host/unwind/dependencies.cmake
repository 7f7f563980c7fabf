# A header of bpf/ is included as "programs/NAME.h", from this layer up.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bpf/include)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bpf ${PROJECT_BINARY_DIR}/bpf/include/programs SYMBOLIC)
target_include_directories(kp_unwind PUBLIC ${PROJECT_BINARY_DIR}/bpf/include)
