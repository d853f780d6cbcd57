# Most of the time of compiling goes to the standard and GoogleTest headers, which a unity build
# reads once for many files.

set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Where TARGET has a unity build, makes one unit of each layer and each back end in its sources, so
# that only the files of one must keep their private names apart.
function(millpond_unite_by_layer target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH inside ${PROJECT_SOURCE_DIR}/src ${source})
    string(REGEX REPLACE "^backends/([^/]*/)" "backends_\\1" inside ${inside})
    string(REGEX REPLACE "/.*" "" layer ${inside})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${layer})
  endforeach()
endfunction()

set(united $<BOOL:$<TARGET_PROPERTY:UNITY_BUILD>>)
# A local may have the name of another file's global; clang-tidy finds the real cases.
add_compile_options($<$<AND:${united},$<COMPILE_LANGUAGE:C,CXX>>:-Wno-shadow>)
# GCC takes every file that a unit includes for a header.
add_compile_options($<$<AND:${united},$<COMPILE_LANG_AND_ID:CXX,GNU>>:-Wno-subobject-linkage>)
