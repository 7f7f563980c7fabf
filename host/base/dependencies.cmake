find_package(Threads REQUIRED)
target_link_libraries(kp_base PUBLIC Threads::Threads m)
kp_use_packages(kp_base libxxhash)
kp_build_in(kp_base UTF8PROC utf8proc)
