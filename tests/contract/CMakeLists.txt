# One suite, compiled once and linked with each backend. The library is linked statically, so that
# the fixture can validate the pool and a program runs from any folder.
add_test_objects(contract_fixture contract.cpp traffic.cpp)
add_test_objects(contract_any
  allocation_test.cpp batch_test.cpp copy_bytes_test.cpp copy_range_test.cpp copy_test.cpp
  file_upload_test.cpp limit_test.cpp misuse_test.cpp planned_memory_test.cpp reuse_test.cpp
  statistics_test.cpp stress_test.cpp
  buffers_test.cpp peak_test.cpp random_sleep_test.cpp room_test.cpp tags_test.cpp)

function(add_contract_suite backend)
  set(program contract_${backend})
  add_backend_program(${program} ${backend}
    contract_fixture contract_any ${ARGN} backend_main millpond_internal)
  add_backend_test(contract.${backend} "" ${program})
  add_backend_test(contract.${backend}.fallback MILLPOND_VIRTUAL_MEMORY=0 ${program})
  add_backend_test(contract.${backend}.debug MILLPOND_DEBUG=1 ${program})
  if(NOT backend STREQUAL cpu)
    set(copies --gtest_filter=Copy.*:CopyBytes.*:CopyOrder.*:Batch.*:FileUpload.*:Stress.Cop*)
    add_backend_test(contract.${backend}.least_staging MILLPOND_STAGING=2MiB ${program} ${copies})
    add_backend_test(contract.${backend}.no_staging MILLPOND_STAGING=0 ${program} ${copies})
  endif()
endfunction()

add_contract_suite(cpu)

if(MILLPOND_HAS_CUDA)
  add_test_objects(contract_cuda
    capture_test.cpp context_test.cpp copy_order_test.cpp cuda_state_test.cpp
    graph_memory_test.cpp host_residence_test.cpp nap_test.cpp ordering_test.cpp pinned_test.cpp
    serving_graphs_test.cpp)
  add_contract_suite(fake contract_cuda lock_check)
  add_backend_test(contract.fake.exact MILLPOND_DEBUG=exact contract_fake)
  add_backend_test(contract.fake.concurrent FAKE_CUDA_CONCURRENT=1 contract_fake
    --gtest_filter=*Stress.*:LockCheck.*)

  # These hold threads in driver calls, or count those calls, which only the fake allows.
  add_test_objects(contract_waits
    device_waits_test.cpp hit_waits_test.cpp many_streams_test.cpp remote_record_test.cpp
    room_waits_test.cpp sleep_waits_test.cpp two_bindings_test.cpp)
  add_backend_program(waits_fake fake
    contract_fixture contract_waits held_call backend_main millpond_internal)
  add_backend_test(contract.fake.waits FAKE_CUDA_DEVICE_COUNT=2 waits_fake
    --gtest_filter=-ManyStreams.*)
  add_backend_test(contract.fake.many_streams "" waits_fake --gtest_filter=ManyStreams.*)
endif()

if(MILLPOND_HAS_KERNELS)
  add_test_objects(contract_cuda_runtime cuda_runtime_test.cpp)
  add_contract_suite(gpu contract_cuda contract_cuda_runtime)
  add_test_objects(soak soak.cpp)
  add_backend_program(soak_gpu gpu soak contract_fixture millpond_internal)
  add_backend_test(soak.gpu "" soak_gpu 2)
endif()
