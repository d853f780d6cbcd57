#include "run_command.h"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace millpond::test {
namespace {

std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

Outcome run_command(const std::string& arguments, const std::string& rows,
                    const std::string& environment) {
  std::string folder = std::filesystem::temp_directory_path() / "millpond-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw std::runtime_error("cannot make " + folder);
  }
  std::ofstream(folder + "/trace.csv") << "action,id,size,stream\n" << rows;
  const std::string line =
      "cd '" + folder + "' && " + environment + " '" COMMAND_PATH "' >out 2>err " + arguments;
  const int status = std::system(line.c_str());
  Outcome outcome{WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents(folder + "/out"),
                  contents(folder + "/err")};
  std::filesystem::remove_all(folder);
  return outcome;
}

}  // namespace millpond::test
