# Readers for the programs that take files. Not part of libmillpond, and not installed.
add_library(millpond_formats STATIC EXCLUDE_FROM_ALL
  csv_reader.cpp csv_row.cpp text_file.cpp trace.cpp whole_number.cpp)
target_include_directories(millpond_formats PUBLIC ${PROJECT_SOURCE_DIR}/src)
