#include "model/interpreter.h"

#include <random>

namespace millpond::model {
namespace {

constexpr size_t kMostQueues = 10;
constexpr size_t kMostGraphs = 6;
constexpr size_t kMostArenas = 2;

/// One action's operands.
struct Step {
  [[nodiscard]] Queue& queue() const { return queue_at(which_queue); }
  [[nodiscard]] Queue& other_queue() const { return queue_at(amount); }
  /// Counts from the newest, as programs mostly do.
  [[nodiscard]] Queue& queue_at(size_t index) const {
    return *program.queues[program.queues.size() - 1 - index % program.queues.size()];
  }
  [[nodiscard]] Queue* queue_or_none() const { return flags % 8 == 0 ? nullptr : &queue(); }
  [[nodiscard]] bool raw() const { return flags % 8 == 1; }
  [[nodiscard]] int device() const { return which_queue % program.device_count; }

  [[nodiscard]] BlockRef block_at(size_t index) const {
    // Half of all picks are among the three newest blocks.
    const size_t age = index % 2 == 0 ? index / 2 % 3 : index / 2;
    const size_t count = program.blocks.size();
    return count == 0 ? nullptr : program.blocks[count - 1 - age % count];
  }
  [[nodiscard]] BlockRef block() const { return block_at(which); }

  /// Tiny, up to twice the largest slab class, whole pages, or up to a quarter of the device.
  [[nodiscard]] size_t size() const {
    switch (which % 8) {
      case 0:
        return size_t{1} + amount;
      case 1:
        return size_t{256} << (amount % 10);
      case 2:
        return 1 + size_t{amount} * 513;
      case 3:
        return (size_t{1} + amount % 4) * (device_bytes / 64);
      case 4:
      case 5:
        return (size_t{1} + amount) * (device_bytes / 16384) + which;
      case 6:
        return (size_t{1} + amount) * (device_bytes / 4096) - which;
      default:
        return (size_t{1} + amount) * (device_bytes / 1024);
    }
  }
  [[nodiscard]] size_t alignment() const { return flags < 224 ? 256 : size_t{1} << (flags % 22); }

  Program& program;
  size_t device_bytes;
  WithFaults with_faults;
  uint8_t which_queue;
  uint8_t which;
  uint8_t amount;
  uint8_t flags;
};

void allocate(const Step& s) {
  s.program.allocate(s.queue_or_none(), s.size(), s.alignment(), s.raw());
}

void free(const Step& s) { s.program.free(s.block(), s.queue_or_none(), s.raw()); }

void use(const Step& s) { s.program.use(s.block(), s.queue(), static_cast<Access>(s.flags % 4)); }

void churn(const Step& s) {
  // Long enough, now and then, for a stream to stop recording an event on every free.
  const size_t rounds = s.flags == 255 ? 600 : 1 + s.flags % 4U;
  for (size_t i = 0; i < rounds; ++i) {
    const BlockRef block = s.program.allocate(&s.queue(), s.size());
    if (block == nullptr) {
      break;
    }
    s.program.free(block, &s.queue());
  }
}

void work_on_new_thread(const Step& s) {
  s.program.on_new_thread(s.device(), [&](Queue& queue) {
    s.program.allocate(&queue, s.size());
    s.program.free(s.block_at(s.flags), &queue);
  });
}

void change_queues(const Step& s) {
  if (s.flags % 3 != 0 || s.program.queues.size() >= kMostQueues) {
    s.program.destroy_queue(s.queue());
  }
  if (s.flags % 3 != 1 && s.program.queues.size() < kMostQueues) {
    s.program.create_queue(s.device(), s.which % 4 == 0);
  }
}

void change_binding(const Step& s) {
  if (s.flags % 3 != 0 && s.queue().bindings.size() < 2) {
    s.program.bind(s.queue());
  } else {
    s.program.unbind(s.queue());
  }
}

void make_progress(const Step& s) {
  if (s.flags % 4 == 0) {
    s.program.synchronize(s.queue());
  } else {
    s.program.advance(s.queue(), s.flags % 4 == 1 ? SIZE_MAX : s.amount % 8U);
  }
}

void order(const Step& s) { s.program.order(s.queue(), s.other_queue()); }

/// Captures are under way for about half of the time, and mostly one at a time.
void change_capture(const Step& s) {
  for (const auto& queue : s.program.queues) {
    if (queue->capture != nullptr && s.flags % 8 != 0) {
      s.program.end_capture(*queue, s.amount % 16 == 1 ? Ending::Invalidate : Ending::Instantiate);
      return;
    }
  }
  if (s.program.graphs.size() >= kMostGraphs) {
    s.program.destroy_graph(0, false);
    return;
  }
  const size_t arena = s.which % (kMostArenas + 1);
  s.program.begin_capture(s.queue(), static_cast<CUstreamCaptureMode>(s.amount % 3),
                          arena < s.program.arenas.size() ? &s.program.arenas[arena] : nullptr);
}

/// Work that stays inside a capture, which a blind choice of stream seldom does.
void work_in_capture(const Step& s) {
  for (size_t i = 0; i < s.program.queues.size(); ++i) {
    Step inner = s;
    inner.which_queue = static_cast<uint8_t>(s.which_queue % s.program.queues.size() + i);
    inner.flags = s.flags / 8 | 2;
    if (inner.queue().capture != nullptr) {
      constexpr std::array kWork{allocate, allocate, free, free, use, churn, order, change_queues};
      kWork[s.flags % kWork.size()](inner);
      return;
    }
  }
}

void use_graph(const Step& s) {
  if (s.program.graphs.empty()) {
    return;
  }
  const size_t index = s.which % s.program.graphs.size();
  if (s.flags % 8 < 4) {
    s.program.replay(s.program.graphs[index], s.queue());
  } else if (s.flags % 8 == 4 && s.program.graphs.size() < kMostGraphs) {
    s.program.clone(index);
  } else {
    s.program.destroy_graph(index, s.amount % 2 == 0);
  }
}

void change_arenas(const Step& s) {
  if (s.program.arenas.size() < kMostArenas) {
    s.program.create_arena(s.device());
  } else {
    s.program.destroy_arena(s.which % kMostArenas);
  }
}

void control_pool(const Step& s) {
  if (s.flags % 4 == 0) {
    s.program.trim(s.device());
  } else if (s.flags % 4 == 1) {
    s.program.set_current(s.which % (s.program.device_count + 1));
  } else {
    s.program.set_limit(s.device(), s.amount >= 192 ? kNoLimit : s.device_bytes / 192 * s.amount);
  }
}

void use_tag(const Step& s) {
  if (s.flags % 2 == 0) {
    s.program.toggle_tag();
  } else {
    // Keeping copies every byte, which is slow.
    s.program.sleep_and_wake(s.device(), s.amount < 16 ? Contents::Keep : Contents::Drop);
  }
}

void transfer(const Step& s) {
  if (s.flags < 64) {
    s.program.allocate_pinned(1 + s.size() % (size_t{5} << 20));
  } else if (s.flags < 96) {
    s.program.round_trip(s.block(), s.queue_or_none());
  } else {
    s.program.copy(s.block(), s.block_at(s.amount), s.queue());
  }
}

void free_wrongly(const Step& s) {
  s.program.free_wrongly(static_cast<Mistake>(s.amount % 3), s.block(), s.queue_or_none());
}

void plan_fault(const Step& s) {
  if (s.with_faults == WithFaults::Yes) {
    s.program.library.plan(
        {s.flags % 2 == 0 ? Fault::Kind::DriverCall : Fault::Kind::HostAllocation,
         1U + s.amount % 32U, s.flags % 4 == 0 ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY});
  }
}

/// Every input has the first few kinds; a kind listed twice is twice as likely.
constexpr size_t kBasicKinds = 6;
constexpr std::array kActions{
    allocate,        allocate,        free,         free,           use,
    change_queues,   allocate,        free,         churn,          work_on_new_thread,
    change_binding,  make_progress,   order,        change_capture, work_in_capture,
    work_in_capture, work_in_capture, use_graph,    use_graph,      change_arenas,
    control_pool,    transfer,        free_wrongly, plan_fault,     use_tag};

}  // namespace

void interpret(Program& program, std::span<const uint8_t> input, WithFaults with_faults) {
  const size_t device_bytes = device_info(cuda_device(0))->total_bytes;
  for (; input.size() >= kActionBytes; input = input.subspan(kActionBytes)) {
    kActions[input[0] % kActions.size()](
        {program, device_bytes, with_faults, input[1], input[2], input[3], input[4]});
    program.check();
  }
}

std::vector<uint8_t> random_input(uint32_t seed, size_t actions) {
  std::mt19937 random(seed);
  std::vector<uint8_t> kinds;
  for (size_t kind = 0; kind < kActions.size(); ++kind) {
    kinds.insert(kinds.end(), random() % 3 + (kind < kBasicKinds ? 1 : 0),
                 static_cast<uint8_t>(kind));
  }
  std::vector<uint8_t> input(actions * kActionBytes);
  for (size_t i = 0; i < input.size(); ++i) {
    input[i] =
        i % kActionBytes == 0 ? kinds[random() % kinds.size()] : static_cast<uint8_t>(random());
  }
  return input;
}

}  // namespace millpond::model
