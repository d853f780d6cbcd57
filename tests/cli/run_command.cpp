#include "run_command.h"

#include <gtest/gtest.h>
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

Outcome run_script(const std::string& script, const std::string& name, const std::string& text) {
  std::string folder = std::filesystem::temp_directory_path() / "millpond-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw std::runtime_error("cannot make " + folder);
  }
  std::ofstream(folder + "/" + name) << text;
  const std::string line = "cd '" + folder +
                           "' && export MILLPOND='" COMMAND_PATH "' && exec >out 2>err || exit\n" +
                           script;
  const int status = std::system(line.c_str());
  Outcome outcome{WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents(folder + "/out"),
                  contents(folder + "/err")};
  std::filesystem::remove_all(folder);
  return outcome;
}

void expect_failure(const Outcome& outcome, int status, const std::string& words) {
  EXPECT_EQ(outcome.status, status) << outcome.err;
  EXPECT_NE(outcome.err.find(words), std::string::npos) << outcome.err;
  EXPECT_EQ(outcome.out, "");
}

Outcome run_command(const std::string& arguments, const std::string& rows,
                    const std::string& environment) {
  return run_script(environment + " \"$MILLPOND\" " + arguments, "trace.csv",
                    "action,id,size,stream\n" + rows);
}

}  // namespace millpond::test
