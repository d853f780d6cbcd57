#pragma once

#include "support/cuda_backend.h"

namespace millpond::test {

enum class ContextKind { Green, Created };

/// A context other than the primary one, on the first device.
class OwnedContext {
 public:
  explicit OwnedContext(ContextKind kind) {
    if (kind == ContextKind::Created) {
      EXPECT_CUDA(cu().ctx_create(&context_, nullptr, 0, 0));
      EXPECT_CUDA(cu().ctx_pop(&context_));
      return;
    }
    constexpr unsigned kProcessors = 16;
    CUdevResource all{};
    CUdevResource part{};
    CUdevResourceDesc description = nullptr;
    unsigned parts = 1;
    EXPECT_CUDA(cu().get_resource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    EXPECT_CUDA(cu().split_resource(&part, &parts, &all, nullptr, 0, kProcessors));
    EXPECT_CUDA(cu().describe_resource(&description, &part, 1));
    EXPECT_CUDA(cu().green_create(&green_, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    EXPECT_CUDA(cu().ctx_from_green(&context_, green_));
  }
  ~OwnedContext() {
    EXPECT_CUDA(green_ != nullptr ? cu().green_destroy(green_) : cu().ctx_destroy(context_));
  }
  OwnedContext(const OwnedContext&) = delete;
  OwnedContext& operator=(const OwnedContext&) = delete;

  /// Runs `body` with the context current.
  template <typename Body>
  void run(Body body) const {
    EXPECT_CUDA(cu().ctx_push(context_));
    body();
    CUcontext popped = nullptr;
    EXPECT_CUDA(cu().ctx_pop(&popped));
    EXPECT_EQ(popped, context_);
  }

 private:
  CUcontext context_ = nullptr;
  CUgreenCtx green_ = nullptr;
};

}  // namespace millpond::test
