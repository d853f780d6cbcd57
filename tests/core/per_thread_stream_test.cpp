// Shares a program with files that lack this setting, where null must stay the legacy stream.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <gtest/gtest.h>
#include <millpond/stream.h>

TEST(Stream, NullIsThePerThreadStreamInAFileThatAsksForIt) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(millpond::Stream().handle()), 2U);
}
