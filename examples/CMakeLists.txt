add_executable(example_arenas arenas/main.cpp)
target_link_libraries(example_arenas PRIVATE millpond::millpond)
target_compile_definitions(example_arenas PRIVATE WITH_CUDA=$<BOOL:${MILLPOND_HAS_KERNELS}>)
if(MILLPOND_HAS_KERNELS)
  target_sources(example_arenas PRIVATE arenas/affine.cu)
endif()

add_executable(example_planned_model planned_model/main.cpp)
target_link_libraries(example_planned_model PRIVATE millpond::millpond)

# An example that needs another project has its own list file, and skips itself without it.
file(GLOB list_files CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file IN LISTS list_files)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
