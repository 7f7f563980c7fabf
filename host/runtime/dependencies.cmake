kp_use_packages(kp_runtime libelf)
