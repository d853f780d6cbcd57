# Readers and writers for the programs that take files. Not part of libmillpond, and not installed.
add_library(millpond_formats STATIC EXCLUDE_FROM_ALL
  csv_reader.cpp csv_row.cpp csv_text.cpp gaps.cpp id_index.cpp likeness.cpp plan_table.cpp
  plan_writer.cpp problem.cpp recording.cpp rmm_log.cpp stack_reader.cpp text_file.cpp trace.cpp
  trace_builder.cpp trace_clock.cpp trace_problem.cpp whole_number.cpp ../core/sizes.cpp)
target_include_directories(millpond_formats PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
