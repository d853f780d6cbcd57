#include <nanobind/stl/vector.h>

#include "bindings/module.h"
#include "cli/run/launch.h"
#include "cli/subcommands.h"

namespace millpond::python {

void bind_run(nb::module_& module) {
  nb::dict subcommands;
  for (const auto& [name, summary] : cli::kSubcommands) {
    subcommands[std::string(name).c_str()] = std::string(summary).c_str();
  }
  module.attr("subcommands") = subcommands;
  // Arguments and paths come as bytes, as they need not be UTF-8.
  module.def("launch", [](const std::vector<nb::bytes>& words, const nb::bytes& python,
                          const nb::bytes& startup, const nb::bytes& preload) {
    std::vector<std::string> texts;
    texts.reserve(words.size());
    for (const nb::bytes& word : words) {
      texts.emplace_back(word.c_str());
    }
    return cli::launch(std::move(texts), {python.c_str(), startup.c_str(), preload.c_str()});
  });
}

}  // namespace millpond::python
