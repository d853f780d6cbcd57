set(backend_can_be_built ${MILLPOND_HAS_CUDA})
if(backend_can_be_built)
  target_link_libraries(millpond_private INTERFACE millpond_cuda_headers)
endif()
