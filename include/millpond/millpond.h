#pragma once

// All of Millpond that needs no CUDA header; <millpond/cuda.h> adds the rest.

#include <millpond/bound_stream.h>
#include <millpond/device.h>
#include <millpond/device_allocator.h>
#include <millpond/device_allocator_registry.h>
#include <millpond/device_info.h>
#include <millpond/device_memory_buffer.h>
#include <millpond/error.h>
#include <millpond/graph_arena.h>
#include <millpond/growable_buffer.h>
#include <millpond/hierarchical_allocator.h>
#include <millpond/log.h>
#include <millpond/memory_allocator.h>
#include <millpond/plan.h>
#include <millpond/planned_memory.h>
#include <millpond/pool.h>
#include <millpond/result.h>
#include <millpond/shared_buffer.h>
#include <millpond/span.h>
#include <millpond/stream.h>
#include <millpond/tags.h>
#include <millpond/trace.h>
