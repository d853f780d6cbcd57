# Runs PyTorch's allocators and Millpond's on the fake driver, with RUNTIME as the CUDA runtime.

set(device cuda)
include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)
set(ENV{LD_PRELOAD} ${RUNTIME})

# The larger trace runs first, so the other would show any memory that was left from it.
write_trace(torch_large.csv 400000000)
write_trace(torch_small.csv 3000000)
run_bench(0 --suites tensors,new-sizes --contenders millpond-torch,torch --json torch.json
          torch_large.csv torch_small.csv)
expect_row("Allocate . destroy" "geometric mean" 2)
expect_row("mean of passes 2 to 8" "geometric mean" 1)
if(output MATCHES "a process for each cell")
  message(FATAL_ERROR "PyTorch's allocator could not be started again:\n${output}")
endif()

# The cells of the tensors suite follow the two of the other.
file(READ torch.json json)
string(JSON pool_calls GET "${json}" cells 2 figures memory_calls_pass_1)
string(JSON small_reserved GET "${json}" cells 5 figures peak_reserved_mib)
if(NOT small_reserved LESS 100 OR (SHARED AND pool_calls EQUAL 0))
  message(FATAL_ERROR "The wrong pool was measured:\n${json}")
endif()

# A trace that fails costs no other its cell, though they share a process.
file(WRITE torch_broken.csv "action,id,size,stream\nfree,1,8,0\n")
run_bench(0 --suites tensors --contenders torch torch_broken.csv torch_small.csv)
expect("${output}" "torch_broken \\| failed \\|")
expect_row("Allocate . destroy" torch_small 1)

if(SHARED)
  run_bench(0 --suites tags --contenders millpond-torch)
  expect("${output}" "millpond-torch: a tagged pair[^|]*\\| at most 1.25 \\| [0-9]")
endif()
