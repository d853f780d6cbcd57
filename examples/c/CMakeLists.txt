add_executable(example_c main.c)
target_link_libraries(example_c PRIVATE millpond::millpond)
if(MILLPOND_SANITIZE)
  # Only the C++ compiler links the sanitizers' runtime for C++.
  set_target_properties(example_c PROPERTIES LINKER_LANGUAGE CXX)
endif()
