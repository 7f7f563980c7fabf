kp_use_packages(kp_export libdeflate)
kp_build_in(kp_export SQLITE sqlite3)
