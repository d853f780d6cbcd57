# Gives millpond::millpond. A program that includes <millpond/cuda.h> brings its own CUDA runtime.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/millpond-targets.cmake")
