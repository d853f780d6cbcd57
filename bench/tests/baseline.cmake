# Compares LIBRARY with itself on `device`. The suite fails unless each copy has its own pool.

include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)

set(trace baseline_${device}.csv)
write_trace(${trace} 3000000)
run_bench(0 --suites baseline --baseline ${LIBRARY} ${trace})
foreach(route bound raw "bound, null stream" "raw, null stream")
  expect_row("confidence interval" "${route}" 3)
  expect_row("Allocate . free, ns" "${route}" 2)
endforeach()
expect_row("on each trace" baseline_${device} 4)
expect("${output}" "\n1 cells took")
foreach(route bound raw)
  expect("${output}" "baseline's, ${route}: the worst trace \\| at most 1.03 \\| 1.000 ")
endforeach()

# Each library holds about 12 GiB on eight threads, which only the fake device is sure to have.
if(device STREQUAL cuda)
  set(ENV{FAKE_CUDA_DEVICE_BYTES} 68719476736)
  run_bench(0 --suites baseline-churn --baseline ${LIBRARY})
  expect("${output}" "raw, 8 threads \\| [0-9.]+, [0-9.]+, [0-9.]+ \\|")
  expect("${output}" "Churn: worst reserved / live over the baseline's \\| at most 1.03 \\| [0-9]")
endif()

run_bench(1 --baseline ${trace} ${trace})
expect("${output}" "cannot load ${trace}")
expect("${output}" "upper end of the interval \\| at most 1.03 \\| - \\| not measured")
run_bench(1 --baseline ${LIBRARY})
expect("${output}" "needs a trace")
run_bench(1 --suites baseline ${trace})
expect("${output}" "needs --baseline")
