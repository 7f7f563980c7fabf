kp_use_packages(kp_export libutf8proc sqlite3 libdeflate)
