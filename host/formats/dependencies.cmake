kp_use_packages(kp_formats libdeflate libzstd)
kp_build_in(kp_formats SQLITE sqlite3)
