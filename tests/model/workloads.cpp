#include "model/workloads.h"

namespace millpond::model {
namespace {

void streams(Program& p, size_t device_bytes) {
  Queue& raw = p.create_queue(0);
  Queue& bound = p.create_queue(0);
  p.bind(bound);
  const BlockRef small = p.allocate(&raw, 1000);
  const BlockRef large = p.allocate(&bound, device_bytes / 8, 4096);
  p.use(large, raw, Access::DeclaredRead);
  p.free(large, &bound);
  p.free(small, &bound);
  p.check();
  p.free(p.allocate(p.queues[0].get(), 100'000), p.queues[1].get());
  p.destroy_queue(bound);
  p.advance(raw, SIZE_MAX);
  p.free_wrongly(Mistake::DoubleFree, p.allocate(&p.create_queue(0), device_bytes / 2), &raw);
}

/// Each request needs bytes that are pending somewhere else.
void pressure(Program& p, size_t device_bytes) {
  Queue& first = p.create_queue(0);
  Queue& second = p.create_queue(0);
  p.bind(first);
  const size_t most = device_bytes / 4 * 3;
  p.free(p.allocate(&first, most), &first);
  p.free(p.allocate(&second, most), &second);
  p.check();
  const BlockRef block = p.allocate(nullptr, most);
  p.use(block, first, Access::Write);
  p.allocate(&second, most);
  p.free(block, nullptr);
  p.check();
  p.allocate(&second, most);
}

/// Frees every other block, so that no hole fits the next request.
void holes(Program& p, size_t device_bytes) {
  Queue& queue = p.create_queue(0);
  std::array<BlockRef, 4> blocks;
  for (BlockRef& block : blocks) {
    block = p.allocate(&queue, device_bytes / 4);
  }
  p.free(blocks[0], &queue);
  p.free(blocks[2], &queue);
  p.check();
  p.free(p.allocate(&queue, device_bytes / 2), &queue);
  p.check();
  p.allocate(&queue, device_bytes / 4);
  p.trim(0);
}

void limits(Program& p, size_t device_bytes) {
  Queue& queue = p.create_queue(0);
  p.allocate(nullptr, 1);
  p.free(p.allocate(&queue, device_bytes / 2), &queue);
  p.set_limit(0, device_bytes / 4);
  p.check();
  p.allocate(&queue, device_bytes / 2);
  p.set_limit(0, 0);
}

void graphs(Program& p, size_t device_bytes) {
  Queue& origin = p.create_queue(0);
  Queue& fork = p.create_queue(0);
  p.bind(origin);
  const BlockRef outside = p.allocate(&origin, 2000);
  p.begin_capture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL);
  p.order(origin, fork);
  p.use(outside, fork, Access::Read);
  p.free(p.allocate(&fork, device_bytes / 8), &fork);
  p.free(p.allocate(&fork, device_bytes / 8), &origin);
  p.free(outside, &origin);
  p.trim(0);
  p.check();
  p.end_capture(origin);
  p.replay(p.graphs.back(), fork);
  p.allocate(&origin, device_bytes / 2);
  p.replay(p.graphs.back(), origin);
}

void arenas(Program& p, size_t device_bytes) {
  Queue& queue = p.create_queue(0);
  p.create_arena(0);
  for (int round = 0; round < 2 && !p.arenas.empty(); ++round) {
    p.begin_capture(queue, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, p.arenas.data());
    p.free(p.allocate(&queue, device_bytes / 4), &queue);
    p.allocate(&queue, 300);
    p.end_capture(queue);
    p.replay(p.graphs.back(), queue);
    p.check();
  }
}

void copies(Program& p, size_t device_bytes) {
  Queue& queue = p.create_queue(0);
  const BlockRef pinned = p.allocate_pinned(5000);
  const BlockRef source = p.allocate(nullptr, 5000);
  const BlockRef target = p.allocate(&queue, 5000);
  p.round_trip(source, nullptr);
  p.round_trip(target, &queue);
  p.copy(source, pinned, queue);
  p.copy(target, source, queue);
  p.copy(pinned, target, queue);
  p.free(pinned, nullptr);
  p.check();
  p.allocate_pinned(device_bytes / 2);
}

/// The block is larger than the staging area. The second trip meets what a failure left behind.
void staged_copies(Program& p, size_t device_bytes) {
  const BlockRef block = p.allocate(nullptr, device_bytes / 14);
  p.round_trip(block, &p.create_queue(0), SIZE_MAX);
  p.round_trip(block, nullptr, device_bytes / 30);
}

void batch_and_file(Program& p, size_t device_bytes) {
  const BlockRef block = p.allocate(nullptr, device_bytes / 50);
  p.round_trip(block, nullptr, SIZE_MAX, Carriage::Batch);
  p.round_trip(block, nullptr, SIZE_MAX, Carriage::FromFile);
}

/// The model knows only primary contexts, so this calls the library for itself.
void created_context(Program& p, size_t device_bytes) {
  const size_t bytes = device_bytes / 4;
  p.used_created_context = true;
  CUcontext context = nullptr;
  must(cuCtxCreate(&context, nullptr, 0, 0));
  for (const bool on_stream : {true, false}) {
    void* block = nullptr;
    p.library.call(MayBlock::Yes, [&] { block = *allocator().allocate_async(bytes, 0, {}); });
    must(fake_cuda::launch(CU_STREAM_LEGACY, {}, {{block, block != nullptr ? bytes : 0}}));
    const auto free = [&] {
      on_stream ? allocator().deallocate_async(block, 0, {}) : allocator().deallocate(block, 0);
    };
    // A free that reports a failure has changed nothing.
    if (p.library.call(MayBlock::Yes, free).reports != 0) {
      p.library.call(MayBlock::Yes, free);
    }
  }
  must(cuCtxPopCurrent(&context));
  p.allocate(nullptr, device_bytes / 4 * 3);
  must(cuCtxDestroy(context));
}

}  // namespace

const std::array<Workload, 10> kWorkloads{{{"streams", streams},
                                           {"pressure", pressure},
                                           {"holes", holes},
                                           {"limits", limits},
                                           {"graphs", graphs},
                                           {"arenas", arenas},
                                           {"copies", copies},
                                           {"staged copies", staged_copies},
                                           {"batch and file", batch_and_file},
                                           {"created context", created_context}}};

}  // namespace millpond::model
