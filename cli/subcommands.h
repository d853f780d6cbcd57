#pragma once

// The Python package lists these too, since it may be built without the command.

#include <array>
#include <string_view>
#include <utility>

namespace millpond::cli {

/// Each name, with its line of the help.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kSubcommands{{
    {"run", "Run a program, unchanged, on the pool"},
    {"info", "List the devices and what each supports"},
    {"replay", "Say what memory a recorded program needs"},
    {"report", "Draw a recorded program or a plan as a web page"},
    {"convert", "Turn a memory snapshot of PyTorch into a trace"},
    {"plan", "Pack buffers into the smallest arena"},
    {"check", "Validate any planner's plan"},
}};

}  // namespace millpond::cli
