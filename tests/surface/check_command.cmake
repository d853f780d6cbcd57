# Pins each command, flag and JSON key of the program MILLPOND, and each environment variable.
cmake_minimum_required(VERSION 3.22)

set(samples ${SOURCE_DIR}/tests/formats/samples)

# Sets `output` and `errors`.
macro(run expected_status)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  if(NOT status EQUAL ${expected_status})
    message(SEND_ERROR "${ARGN} gave status ${status}, not ${expected_status}: ${errors}")
  endif()
endmacro()

function(expect_same what found)
  set(listed ${ARGN})
  foreach(names found listed)
    list(REMOVE_DUPLICATES ${names})
    list(SORT ${names})
  endforeach()
  if(NOT found STREQUAL listed)
    message(SEND_ERROR "The ${what} are\n ${found}\nand this file lists\n ${listed}")
  endif()
endfunction()

function(expect_flags command)
  run(0 ${MILLPOND} ${command} --help)
  string(REGEX MATCHALL "[ ,]--?[a-z][a-z-]*" flags "${output}")
  list(TRANSFORM flags REPLACE "^[ ,]" "")
  list(APPEND ARGN ${more_flags_of_${command}})
  expect_same("flags of millpond ${command}" "${flags}" -h --help ${ARGN})
endfunction()

# KEYS are those of every level, each as key:type.
function(expect_json expected_status)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" KEYS)
  run(${expected_status} ${MILLPOND} ${arg_UNPARSED_ARGUMENTS} --json)
  if(ARGV1 MATCHES "^(plan|check)$")
    list(APPEND arg_KEYS warnings:array)
  endif()
  set(keys "")
  add_keys("" "${output}")
  expect_same("keys of ${arg_UNPARSED_ARGUMENTS}" "${keys}" ${arg_KEYS})
endfunction()

function(add_keys prefix object)
  string(JSON count LENGTH "${object}")
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    string(JSON key MEMBER "${object}" ${index})
    string(JSON type TYPE "${object}" ${key})
    string(TOLOWER ${type} type)
    list(APPEND keys ${prefix}${key}:${type})
    string(JSON item_type ERROR_VARIABLE no_item TYPE "${object}" ${key} 0)
    if(item_type STREQUAL "OBJECT")
      string(JSON item GET "${object}" ${key} 0)
      add_keys(${key}. "${item}")
    endif()
  endforeach()
  set(keys ${keys} PARENT_SCOPE)
endfunction()

run(0 ${MILLPOND} --help)
string(REGEX MATCHALL "\n  [a-z]+  " commands "${output}")
list(TRANSFORM commands STRIP)
if(NOT convert IN_LIST commands)
  message(SEND_ERROR "The help lacks convert")
endif()
list(REMOVE_ITEM commands convert)
expect_same(commands "${commands}" info replay plan check report run)

expect_flags("" --version)
expect_flags(info --json)
expect_flags(replay --json --device --limit --trace-device --verify)
expect_flags(plan --json -o --output --capacity --memory --trace-device --time-limit --work-budget
  --threads)
expect_flags(check --json --capacity --memory)
expect_flags(report --json -o --output --trace-device)

set(more_flags_of_run --stacks)
expect_flags(run -m -c --limit --trace --preload --summary)

expect_json(0 info KEYS devices:array devices.device:string devices.name:string
  devices.total_bytes:number devices.free_bytes:number devices.virtual_memory:boolean
  devices.fallback_reason:string)
expect_json(0 replay ${samples}/trace.csv KEYS device:string allocations:number
  peak_live_bytes:number peak_reserved_bytes:number reserved_per_live:number cold_seconds:number
  ns_per_pair:number verified:boolean warnings:array
  memory_calls:array fence_calls:array)
expect_json(0 plan ${samples}/problem.csv KEYS buffers:number arena_bytes:number
  lower_bound_bytes:number optimal:boolean seconds:number interrupted:boolean memories:array
  memories.name:string memories.device:string memories.arena_bytes:number
  memories.lower_bound_bytes:number)
expect_json(1 plan ${samples}/problem.csv --capacity 1 KEYS error:string interrupted:boolean
  proved_not_to_fit:boolean)
expect_json(0 check ${samples}/plan.csv KEYS valid:boolean buffers:number arena_bytes:number)
expect_json(1 check ${samples}/plan.csv --memory sram=1 KEYS valid:boolean error:string)
expect_json(0 report ${samples}/trace.csv -o page.html KEYS kind:string page:string warnings:array
  allocations:number peak_live_bytes:number peak_reserved_bytes:number)
expect_json(0 report ${samples}/plan.csv -o page.html KEYS kind:string page:string warnings:array
  buffers:number arena_bytes:number lower_bound_bytes:number)
expect_json(0 report ${samples}/stacks.csv -o page.html KEYS kind:string page:string warnings:array
  allocations:number peak_live_bytes:number peak_reserved_bytes:number growing_lines:array
  peak_lines:array peak_lines.live_bytes:number peak_lines.file:string peak_lines.line:number
  peak_lines.function:string refusals:array refusals.size_bytes:number
  refusals.served_on_retry:boolean refusals.file:string refusals.line:number
  refusals.function:string)
file(WRITE growing.csv "# millpond trace 2\naction,id,size,stream,stack,frame\nframe,1\nstack,1,,,,1\n")
foreach(id RANGE 20)
  file(APPEND growing.csv "allocate,${id},8,0,1\n")
endforeach()
expect_json(0 report growing.csv -o page.html KEYS kind:string page:string warnings:array
  allocations:number peak_live_bytes:number peak_reserved_bytes:number growing_lines:array
  growing_lines.gained_bytes:number growing_lines.live_bytes:number growing_lines.file:string
  growing_lines.line:number growing_lines.function:string peak_lines:array
  peak_lines.live_bytes:number peak_lines.file:string peak_lines.line:number
  peak_lines.function:string)
expect_json(2 replay KEYS error:string)

# The library reads these variables and no others, and the manual has each.
set(variables MILLPOND_DEBUG MILLPOND_LIMIT MILLPOND_RDMA MILLPOND_STAGING MILLPOND_TRACE
  MILLPOND_VIRTUAL_MEMORY)
list(APPEND variables MILLPOND_THROTTLE)
list(APPEND variables MILLPOND_PASS_THROUGH MILLPOND_SUMMARY)
list(APPEND variables MILLPOND_STACKS)
file(GLOB_RECURSE sources ${SOURCE_DIR}/src/*.cpp ${SOURCE_DIR}/src/*.h)
set(read "")
foreach(source IN LISTS sources)
  file(READ ${source} text)
  string(REGEX MATCHALL "\"MILLPOND_[A-Z_]+\"" names "${text}")
  list(APPEND read ${names})
endforeach()
list(TRANSFORM read REPLACE "\"" "")
expect_same(variables "${read}" ${variables})
file(READ ${SOURCE_DIR}/docs/allocating.md manual)
string(REGEX MATCHALL "MILLPOND_[A-Z_]+" documented "${manual}")
expect_same("documented variables" "${documented}" ${variables})

function(expect_effect setting expected_status pattern)
  run(${expected_status} ${CMAKE_COMMAND} -E env ${setting} ${MILLPOND} replay ${samples}/trace.csv)
  if(NOT errors MATCHES "${pattern}")
    message(SEND_ERROR "With ${setting}, the messages lack \"${pattern}\": ${errors}")
  endif()
endfunction()

foreach(setting LIMIT=2GiB LIMIT=cuda:0=1,cuda=1,cpu=512MiB DEBUG=1 DEBUG=exact VIRTUAL_MEMORY=0 RDMA=1)
  expect_effect(MILLPOND_${setting} 0 "using cpu")
endforeach()
expect_effect(MILLPOND_LIMIT=1KiB 1 "out of memory")
foreach(variable MILLPOND_DEBUG MILLPOND_LIMIT MILLPOND_RDMA MILLPOND_VIRTUAL_MEMORY)
  expect_effect(${variable}=wrong 2 ${variable})
endforeach()
expect_effect(MILLPOND_THROTTLE=1 0 "using cpu")
expect_effect(MILLPOND_THROTTLE=wrong 2 MILLPOND_THROTTLE)
expect_effect("MILLPOND_TRACE=recorded.csv;MILLPOND_STACKS=wrong" 2 MILLPOND_STACKS)
file(REMOVE recorded.csv)
expect_effect(MILLPOND_TRACE=recorded.csv 0 "using cpu")
run(0 ${MILLPOND} plan recorded.csv --work-budget 0)
