set(check ${CMAKE_CURRENT_SOURCE_DIR}/check_layers.cmake)
add_test(NAME layout.layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${check})
add_test(NAME layout.layers.finds_faults COMMAND ${CMAKE_COMMAND}
  -DCHECK=${check} -DROOT=${CMAKE_CURRENT_BINARY_DIR}/faulty
  -P ${CMAKE_CURRENT_SOURCE_DIR}/finds_faults.cmake)
