# Runs the suites of tags and of many streams on `device`. No figure is held to a speed.

include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)

run_bench(0 --suites tags,streams --contenders millpond-bound,millpond-raw)
set(number "[0-9.]+")
set(two " ${number}, ${number} \\|")
set(three " ${number}, ${number}, ${number} \\|")
set(four " ${number},${three}")
foreach(size "4 KiB" "1 MiB")
  set(rows "[^\n]*\n\n(\\|[^\n]*\n)*\\| ${size} \\|")
  expect("${output}" "with no tag${rows}${four}${four}\n")
  expect("${output}" "ns per pair with 40 streams${rows}${three}${three}\n")
  expect("${output}" "Peak reserved, MiB${rows}${two}${two}\n")
endforeach()
expect("${output}" "raw: a tagged pair over an untagged one \\| at most 1.25 \\| ${number} ")
expect("${output}" "raw: a pair with 4,000 streams over 40 \\| at most 5.00 \\| ${number} ")
