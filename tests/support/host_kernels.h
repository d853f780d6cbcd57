#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// Kernels for memory that the host can reach. Of a large range they touch both ends and a sample
// of the rest, so that tests of gigabytes take little real memory.
namespace millpond::test::host_kernels {

void fill(void* start, size_t bytes, uint8_t value);
void check(const void* start, size_t bytes, uint8_t value);

/// Describes and forgets the checks that have failed, or gives "".
std::string take_faults();

}  // namespace millpond::test::host_kernels
