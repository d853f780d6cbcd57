// Plans the buffers of a chain of layers, and passes data down the chain inside one arena: on the
// GPU if there is one, and otherwise on the CPU.

#include <millpond/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kLayers = 6, kBytes = 1 << 16 };

static void check(millpond_error_t error) {
  if (error != MILLPOND_OK) {
    fprintf(stderr, "%s: %s\n", millpond_error_to_string(error), millpond_last_error_message());
    exit(EXIT_FAILURE);
  }
}

// Each layer's output lives until the next layer has read it.
static millpond_plan_arena_t plan_chain(millpond_plan_placement_t* placements) {
  millpond_plan_buffer_t buffers[kLayers];
  for (int layer = 0; layer < kLayers; ++layer) {
    buffers[layer] = (millpond_plan_buffer_t){.struct_size = sizeof buffers[0],
                                              .lower = layer,
                                              .upper = layer + 2,
                                              .size = kBytes,
                                              .alignment = 256};
  }
  const millpond_plan_problem_t problem = {
      .struct_size = sizeof problem, .buffers = buffers, .buffer_count = kLayers};
  millpond_plan_arena_t arena;
  millpond_plan_t plan = {.struct_size = sizeof plan,
                          .arenas = &arena,
                          .arena_count = 1,
                          .placements = placements,
                          .placement_count = kLayers};
  check(millpond_plan_memory(&problem, NULL, &plan));
  return arena;
}

int main(void) {
  const bool gpu = millpond_device_count(MILLPOND_DEVICE_CUDA) > 0;
  const millpond_device_t device = {gpu ? MILLPOND_DEVICE_CUDA : MILLPOND_DEVICE_CPU, 0};
  millpond_stream_t stream = NULL;

  millpond_plan_placement_t placements[kLayers];
  const millpond_plan_arena_t arena = plan_chain(placements);
  void* block;
  check(millpond_allocate_async(&block, arena.size, arena.alignment, device, stream));
  char* base = block;

  static unsigned char input[kBytes];
  static unsigned char output[kBytes];
  for (int byte = 0; byte < kBytes; ++byte) {
    input[byte] = (unsigned char)(byte % 251);
  }
  check(millpond_copy_host_to_device_async(base + placements[0].offset, input, kBytes, device,
                                           stream));
  for (int layer = 1; layer < kLayers; ++layer) {
    check(millpond_copy_device_to_device_async(base + placements[layer].offset,
                                               base + placements[layer - 1].offset, kBytes, device,
                                               stream));
  }
  check(
      millpond_copy_device_to_host(output, base + placements[kLayers - 1].offset, kBytes, device));
  millpond_deallocate_async(block, device, stream);

  const bool intact = memcmp(input, output, kBytes) == 0;
  printf("%d buffers of %d bytes ran in %zu bytes on the %s, and the data is %s\n", kLayers, kBytes,
         arena.size, gpu ? "GPU" : "CPU", intact ? "intact" : "damaged");
  return intact ? EXIT_SUCCESS : EXIT_FAILURE;
}
