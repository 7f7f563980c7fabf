# Its loops over a batch of rows are short, and are where reading SPE spends its time.
set_source_files_properties(${folder}/spe/rows.c PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-funroll-loops")
