# Compiles each public header alone, without exceptions or RTTI, and checks that only cuda.h
# reaches a CUDA header. Takes COMPILER, INCLUDE_DIR and, where there is a toolkit, CUDA_INCLUDES.

file(GLOB headers RELATIVE ${INCLUDE_DIR} ${INCLUDE_DIR}/millpond/*.h)
if(NOT headers)
  message(FATAL_ERROR "There are no headers in ${INCLUDE_DIR}")
endif()
list(TRANSFORM CUDA_INCLUDES PREPEND -isystem)

foreach(header IN LISTS headers)
  if(header STREQUAL "millpond/cuda.h" AND NOT CUDA_INCLUDES)
    continue()
  endif()
  execute_process(
    COMMAND ${COMPILER} -std=c++20 -fsyntax-only -fno-exceptions -fno-rtti -Wall -Wextra -Wshadow
            -Wconversion -Wpedantic -Werror -I${INCLUDE_DIR} ${CUDA_INCLUDES} -include ${header}
            -x c++ /dev/null
    RESULT_VARIABLE status ERROR_VARIABLE messages)
  if(NOT status EQUAL 0)
    message(SEND_ERROR "${header} does not compile alone:\n${messages}")
  endif()
  execute_process(
    COMMAND ${COMPILER} -std=c++20 -M -I${INCLUDE_DIR} ${CUDA_INCLUDES} -include ${header}
            -x c++ /dev/null
    OUTPUT_VARIABLE included COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "/(cuda[A-Za-z_]*|driver_types)\\.h" cuda_header "${included}")
  if(cuda_header AND NOT header STREQUAL "millpond/cuda.h")
    message(SEND_ERROR "${header} includes ${cuda_header}")
  endif()
endforeach()
