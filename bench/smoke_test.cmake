# Runs BENCH on the CPU device, and checks what it reports. No figure is held to a speed.

function(run_bench expected_status)
  execute_process(COMMAND ${BENCH} --device cpu --duration 0.001 --timeout 600 ${ARGN}
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL expected_status)
    message(FATAL_ERROR "Exit status ${status}, not ${expected_status}:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(expect text pattern)
  if(NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "No match for '${pattern}' in:\n${text}")
  endif()
endfunction()

set(number "[0-9]+\\.[0-9]+")

run_bench(0 --contenders millpond-raw,millpond-buffer,millpond-adapters,rmm --json smoke.json ${TRACE})
expect("${output}" "absent: rmm\n")
expect("${output}" "geometric mean \\| ${number}, ${number}, ${number} \\|")
expect("${output}" "2 MiB \\| ${number}, ")
expect("${output}" "8 threads \\| ${number}, ${number} \\|")
expect("${output}" "256 B to 1 MiB \\| ${number}, ${number}, ${number}, ${number} \\|")
expect("${output}" "raw: warm speed over the fastest peer \\| at least 4.00 \\| - \\| not measured")
expect("${output}" "std::pmr, CPU \\| ${number}, ${number}, ${number} \\|")
expect("${output}" "The sort suite is not run: it needs a GPU")
expect("${output}" "The copies suite is not run: it needs a GPU")
expect("${output}" "least speed over cudaMemcpy . wait \\| at least 0.95 \\| - \\| not measured")
file(READ smoke.json json)
string(JSON reserved_over_live GET "${json}" cells 0 figures reserved_over_live)
expect("${reserved_over_live}" "^1(\\.|$)")

run_bench(0 --suites servers --shrink 256)
expect("${output}" "idle pages \\| ${number}, ${number}, ${number} \\|")
expect("${output}" "kept weights \\| ${number}, ${number}, ${number}, ")
expect("${output}" "Sleep and wake 16 GiB[^|]*\\| at most 150.00 \\| - \\| not measured")

# A cell that fails is shown as such, and the next one still runs.
file(WRITE broken.csv "action,id,size,stream\nfree,1,8,0\n")
run_bench(1 --suites limit broken.csv ${TRACE})
expect("${output}" "broken \\| failed \\|")
expect("${output}" "resnet50_train \\| ${number}, ")
expect("${output}" "fail under the limit \\| at most 0.00 \\| 1.000 \\| missed")

# So is one that hangs.
execute_process(COMMAND ${BENCH} --device cpu --suites buffer --duration 1000 --timeout 0.1
                OUTPUT_QUIET ERROR_VARIABLE output)
expect("${output}" "millpond-buffer failed on buffer, 2 MiB: timed out")
