# Runs the examples, and each ```cpp or ```c block of the README and docs/ as a whole program.
# A block that names a file, as in ```cpp examples/nve/main.cpp, is instead checked to be a run of
# lines from that file, apart from their indentation.

enable_language(C)

set(skip_status 77)
add_executable(if_gpu if_gpu.cpp)
target_link_libraries(if_gpu PRIVATE millpond)
target_compile_definitions(if_gpu PRIVATE SKIP_STATUS=${skip_status})

function(add_gpu_program_test name target)
  add_test(NAME ${name} COMMAND if_gpu $<TARGET_FILE:${target}> ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE ${skip_status})
endfunction()

if(TARGET example_arenas)
  add_test(NAME example.arenas.cpu COMMAND example_arenas)
  set_tests_properties(example.arenas.cpu PROPERTIES
    ENVIRONMENT CUDA_VISIBLE_DEVICES=-1 FAIL_REGULAR_EXPRESSION "on the GPU")
  if(MILLPOND_HAS_KERNELS)
    add_gpu_program_test(example.arenas.gpu example_arenas)
    set_tests_properties(example.arenas.gpu PROPERTIES FAIL_REGULAR_EXPRESSION "on the CPU")
  endif()
endif()

if(TARGET example_planned_model)
  set(model ${PROJECT_SOURCE_DIR}/plans/resnet18.csv)
  add_test(NAME example.planned_model.cpu COMMAND example_planned_model ${model})
  set_tests_properties(example.planned_model.cpu PROPERTIES
    ENVIRONMENT CUDA_VISIBLE_DEVICES=-1 FAIL_REGULAR_EXPRESSION "on the GPU")
  add_gpu_program_test(example.planned_model.gpu example_planned_model ${model})
endif()

if(TARGET example_pmr)
  add_test(NAME example.pmr.cpu COMMAND example_pmr)
  set_tests_properties(example.pmr.cpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
endif()
foreach(example nve pmr thrust)
  if(TARGET example_${example})
    add_gpu_program_test(example.${example}.gpu example_${example})
  endif()
endforeach()

function(add_block_test name language code)
  string(FIND "${code}" "<millpond/cuda.h>" cuda_include)
  if(cuda_include GREATER -1 AND NOT MILLPOND_HAS_CUDA)
    return()
  endif()
  string(MAKE_C_IDENTIFIER ${name} target)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}.${language})
  file(WRITE ${source}.new "${code}")
  file(COPY_FILE ${source}.new ${source} ONLY_IF_DIFFERENT)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE millpond::millpond)
  target_compile_options(${target} PRIVATE -UNDEBUG)
  if(language STREQUAL "c")
    # The C++ compiler links, as it brings the library's runtime and sanitizers.
    set_target_properties(${target} PROPERTIES
      C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -pedantic-errors $<$<BOOL:${MILLPOND_WERROR}>:-Werror>)
  endif()
  if(cuda_include GREATER -1)
    target_link_libraries(${target} PRIVATE CUDA::cudart_static)
    add_gpu_program_test(${name} ${target})
  else()
    add_test(NAME ${name} COMMAND ${target})
  endif()
endfunction()

function(add_excerpt_test name file code)
  set(excerpt ${CMAKE_CURRENT_BINARY_DIR}/${name}.txt)
  file(WRITE ${excerpt} "${code}")
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -DEXCERPT=${excerpt}
           -DORIGINAL=${PROJECT_SOURCE_DIR}/${file} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_excerpt.cmake)
endfunction()

# Text is never used as a list here, as C++ is full of semicolons.
function(add_page_tests page)
  cmake_path(GET page STEM stem)
  file(READ ${page} text)
  set(rest "${text}")
  set(count 0)
  while(rest MATCHES "(^|\n) *```(cpp|c|[a-z]+ +[^ \r\n]+) *\r?\n(.*)")
    set(label "${CMAKE_MATCH_2}")
    set(rest "${CMAKE_MATCH_3}")
    string(FIND "${rest}" "```" length)
    if(length EQUAL -1)
      message(FATAL_ERROR "${page} has a block that is never closed")
    endif()
    string(SUBSTRING "${rest}" 0 ${length} code)
    math(EXPR count "${count} + 1")
    if(label MATCHES " +(.+)")
      add_excerpt_test(docs.${stem}.${count} ${CMAKE_MATCH_1} "${code}")
      continue()
    endif()

    # Makes the compiler's messages point into the page.
    string(FIND "${text}" "${rest}" start REVERSE)
    string(SUBSTRING "${text}" 0 ${start} before)
    string(REGEX REPLACE "[^\n]" "" line_ends "${before}\n")
    string(LENGTH "${line_ends}" line)
    add_block_test(docs.${stem}.${count} ${label} "#line ${line} \"${page}\"\n${code}")
  endwhile()
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  add_page_tests(${page})
endforeach()
