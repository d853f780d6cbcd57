set(check -P ${CMAKE_CURRENT_SOURCE_DIR}/check_layers.cmake)
add_test(NAME layout.layers COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR}/src ${check})

set(faulty ${CMAKE_CURRENT_BINARY_DIR}/faulty)
file(WRITE ${faulty}/pool/wrong.h "#include \"cpu/crew.h\"\n#include <cuda.h>\n")
add_test(NAME layout.layers.finds_faults COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${faulty} ${check})
set_tests_properties(layout.layers.finds_faults PROPERTIES
  PASS_REGULAR_EXPRESSION "against the layers.*must not know CUDA")
