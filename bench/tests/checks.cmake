# What the benchmark's tests share. They set BENCH and `device`.

function(run_bench expected_status)
  execute_process(COMMAND ${BENCH} --device ${device} --duration 0.001 --timeout 600 ${ARGN}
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

# The last output has a table with this in its title, and in it a row with this many numbers.
function(expect_row title row count)
  string(REPEAT " [0-9.]+ \\|" ${count} numbers)
  expect("${output}" "${title}[^\n]*\n\n(\\|[^\n]*\n)*\\| ${row} \\|${numbers}\n")
endfunction()

# Three blocks on two streams, the largest of this size.
function(write_trace path bytes)
  file(WRITE ${path} "action,id,size,stream\nallocate,0,${bytes},0\nallocate,1,4000,1\n"
                     "free,0,${bytes},0\nallocate,2,0,0\n")
endfunction()
