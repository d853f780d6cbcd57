#include "support/child_process.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace millpond::test {

bool is_child() { return std::getenv("MILLPOND_TEST_CHILD") != nullptr; }

ChildOutcome rerun(const std::string& prefix) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string command = "exec env MILLPOND_TEST_CHILD=1 " + prefix + " \"$(readlink /proc/" +
                              std::to_string(getpid()) +
                              "/exe)\" --gtest_filter=" + test.test_suite_name() + '.' +
                              test.name() + " 2>&1";
  ChildOutcome outcome;
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(cert-env33-c): the tests' own words.
  if (pipe == nullptr) {
    return outcome;
  }
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe)) {
    outcome.output += static_cast<char>(letter);
  }
  const int status = pclose(pipe);
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return outcome;
}

bool continues_in_child(const std::string& prefix) {
  if (is_child()) {
    return true;
  }
  const ChildOutcome outcome = rerun(prefix);
  EXPECT_TRUE(outcome.status == 0 && outcome.output.empty())
      << prefix << " gave status " << outcome.status << '\n'
      << outcome.output;
  return false;
}

}  // namespace millpond::test
