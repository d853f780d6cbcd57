#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/program.h"

namespace millpond::model {

/// Each action takes this many bytes, so that cutting some out leaves the meaning of the rest.
inline constexpr size_t kActionBytes = 5;

enum class WithFaults : bool { No, Yes };

/// Reads any bytes as actions of a started program, and checks it after each. Sizes scale with the
/// device, so that a few dozen blocks fill it.
void interpret(Program& program, std::span<const uint8_t> input, WithFaults with_faults);

/// Random actions. Each seed favours some kinds and leaves others out, which reaches states that
/// an even mix does not.
std::vector<uint8_t> random_input(uint32_t seed, size_t actions);

}  // namespace millpond::model
