kp_use_packages(kp_collect libzstd)
