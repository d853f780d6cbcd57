if(NOT TARGET millpond_cli)
  return()
endif()

add_executable(leaky_server leaky_server.cpp)
target_link_libraries(leaky_server PRIVATE millpond)
target_compile_options(leaky_server PRIVATE -g)
set_target_properties(leaky_server PROPERTIES UNITY_BUILD OFF)

find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
set(parts command sources)
if(NOT MILLPOND_SANITIZE)  # A sanitizer sees nothing of the page's code.
  list(APPEND parts page)
else()
  set(only_in_sources Blame Native)  # The rest is slow there, and runs the same code.
endif()
foreach(part IN LISTS parts)
  if(Python3_FOUND)
    add_test(NAME report.${part}
      COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${part}_test.py ${only_in_${part}})
    set_tests_properties(report.${part} PROPERTIES SKIP_RETURN_CODE 77
      ENVIRONMENT "MILLPOND=$<TARGET_FILE:millpond_cli>;LEAKY_SERVER=$<TARGET_FILE:leaky_server>")
  else()
    add_test(NAME report.${part} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: it needs Python 3.10")
    set_tests_properties(report.${part} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  endif()
endforeach()
