// Capture, replay and shared arenas.

#include <algorithm>
#include <utility>

#include "model/program.h"

namespace millpond::model {

void Program::create_arena(int device) {
  note("create an arena on device %d", device);
  Result<GraphArena> made = Error::Internal;
  if (attempt(MayBlock::No,
              [&] { return (made = GraphArena::create(cuda_device(device))).error(); })) {
    arenas.push_back({*std::move(made), device});
  }
}

void Program::destroy_arena(size_t index) {
  note("destroy arena %zu", index);
  call(MayBlock::No, [&] { arenas[index].handle = {}; });
  arenas.erase(arenas.begin() + static_cast<ptrdiff_t>(index));
}

void Program::involve(const BlockRef& block, Capture& capture) {
  block->capture = &capture;
  if (std::ranges::find(capture.family->blocks, block) == capture.family->blocks.end()) {
    capture.family->blocks.push_back(block);
  }
}

void Program::enlist(Queue& queue, Capture& capture) {
  for (BoundStream& binding : queue.bindings) {
    call(MayBlock::No, [&] { binding.begin_capture(); });
  }
  queue.capture = &capture;
  capture.queues.push_back(&queue);
  make_current(queue.device);
}

void Program::begin_capture(Queue& queue, CUstreamCaptureMode mode, Arena* arena) {
  const auto on_arena = [&](const auto& other) { return other->family == arena->family; };
  if (queue.capture != nullptr || queue.handle == CU_STREAM_LEGACY ||
      (arena != nullptr &&
       (arena->device != queue.device || std::ranges::any_of(captures_, on_arena)))) {
    return;
  }
  note("begin capture on s%zu in mode %d", queue.serial, mode);
  Capture& capture = *captures_.emplace_back(std::make_unique<Capture>());
  enlist(queue, capture);
  must(cuStreamBeginCapture(queue.handle, mode));

  // The pool may break a capture that it has not heard of, so it hears of each at once.
  bool known = false;
  if (arena != nullptr) {
    note("attach arena %td", arena - arenas.data());
    capture.family = arena->family;
    capture.family->on_arena = true;
    known = attempt(MayBlock::No, [&] { return arena->handle.attach(queue.handle); });
  } else {
    known = allocate(&queue, 512) != nullptr;
  }
  if (!known) {
    end_capture(queue);
  }
}

void Program::order(Queue& earlier, Queue& later) {
  const bool forks = earlier.capture != nullptr && later.capture == nullptr &&
                     earlier.device == later.device && later.handle != CU_STREAM_LEGACY;
  if (!usable(earlier) || !usable(later) || (!forks && earlier.capture != later.capture)) {
    return;
  }
  note("%s s%zu after s%zu", forks ? "fork" : "order", later.serial, earlier.serial);
  if (forks) {
    enlist(later, *earlier.capture);
  }
  wait_for({mark(earlier)}, later);
}

void Program::end_capture(Queue& queue, Ending ending) {
  if (queue.capture == nullptr) {
    return;
  }
  Capture& capture = *queue.capture;
  Queue& origin = *capture.queues.front();
  for (Queue* member : capture.queues) {
    wait_for({mark(*member)}, origin);
  }
  note("%s capture on s%zu", ending == Ending::Invalidate ? "break" : "end", origin.serial);
  if (ending == Ending::Invalidate) {
    unsigned long long id = 0;
    cuStreamGetId(origin.handle, &id);
  }
  CUgraph source = nullptr;
  const CUresult result = cuStreamEndCapture(origin.handle, &source);
  require(result == CUDA_SUCCESS || ending == Ending::Invalidate, "the pool breaks no capture");
  if (result == CUDA_SUCCESS) {
    instantiate(source, origin.device, capture.family);
  }
  release_blocks(capture);
  for (Queue* member : capture.queues) {
    member->capture = nullptr;
    for (BoundStream& binding : member->bindings) {
      call(MayBlock::No, [&] { binding.end_capture(); });
    }
  }
  std::erase_if(captures_, [&](const auto& other) { return other.get() == &capture; });
}

void Program::release_blocks(const Capture& capture) {
  const Family& family = *capture.family;
  const Queue& origin = *capture.queues.front();
  std::vector<Use> after_family;
  if (family.on_arena) {
    // A new block may have the bytes of any other on the arena, so its uses follow all of theirs.
    wait_for_family(family, origin);
    after_family = {mark(origin)};
  }
  for (const BlockRef& block : family.blocks) {
    if (block->capture == &capture) {
      block->capture = nullptr;
      block->captured = {};
      if (family.on_arena) {
        block->outside.before_read = block->outside.before_write = after_family;
      }
    }
  }
}

void Program::wait_for_family(const Family& family, const Queue& queue) {
  wait_for(family.last_launch, queue);
  for (const BlockRef& block : family.blocks) {
    before_access(block->outside, queue, true);
  }
}

void Program::instantiate(CUgraph source, int device, const std::shared_ptr<Family>& family) {
  graphs.push_back({source, nullptr, device, family});
  must(cuGraphInstantiate(&graphs.back().executable, source, 0));
}

void Program::replay(Graph& graph, Queue& queue) {
  if (graph.executable == nullptr || queue.capture != nullptr || !usable(queue) ||
      queue.device != graph.device) {
    return;
  }
  note("replay graph %td on s%zu", &graph - graphs.data(), queue.serial);
  Family& family = *graph.family;
  wait_for_family(family, queue);
  must(cuGraphLaunch(graph.executable, queue.handle));
  family.last_launch = {mark(queue)};
  // No free need wait for this launch: the pool holds a graph's memory until it has run.
  for (const BlockRef& block : family.blocks) {
    block->outside.before_read = block->outside.before_write = family.last_launch;
  }
}

void Program::clone(size_t index) {
  const Graph original = graphs[index];
  if (original.source != nullptr) {
    note("clone graph %zu", index);
    CUgraph source = nullptr;
    must(cuGraphClone(&source, original.source));
    instantiate(source, original.device, original.family);
  }
}

void Program::destroy_graph(size_t index, bool executable_first) {
  Graph& graph = graphs[index];
  if (graph.source == nullptr || (executable_first && graph.executable != nullptr)) {
    note("destroy the executable of graph %zu", index);
    must(cuGraphExecDestroy(std::exchange(graph.executable, nullptr)));
  } else {
    note("destroy the source of graph %zu", index);
    must(cuGraphDestroy(std::exchange(graph.source, nullptr)));
  }
  if (graph.source == nullptr && graph.executable == nullptr) {
    graphs.erase(graphs.begin() + static_cast<ptrdiff_t>(index));
  }
}

}  // namespace millpond::model
