target_link_libraries(kp_table PUBLIC m)
