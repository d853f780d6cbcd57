// `millpond run`. Stand-ins for Python and the program say how they were started.

#include <gtest/gtest.h>

#include "run_command.h"

namespace millpond::test {
namespace {

/// `setup` may put commands in bin/, which comes first on PATH and has a stand-in for python3.
Outcome run_in_folder(const std::string& setup, const std::string& arguments) {
  return run_script(
      "mkdir bin && PATH=$PWD/bin:$PATH && chmod +x show && cp show bin/python3 || exit\n"
      "unset PYTHONPATH LD_PRELOAD\n" +
          setup + "\n\"$MILLPOND\" run " + arguments,
      "show",
      "#!/bin/sh\necho \"${0##*/} [$*]${PYTHONPATH:+ adapters}${LD_PRELOAD:+ preload}\"\n"
      "[ -z \"$PYTHONPATH\" ] || ls \"$PYTHONPATH/sitecustomize.py\" >/dev/null\n");
}

std::string started(const std::string& setup, const std::string& arguments) {
  const Outcome outcome = run_in_folder(setup, arguments);
  EXPECT_EQ(outcome.err, "");
  return outcome.out;
}

TEST(Run, InterpreterFlagsAndLocalScriptsWinOverThePath) {
  EXPECT_EQ(started("", "-u -m thing --limit x"), "python3 [-u -m thing --limit x] adapters\n");
  EXPECT_EQ(started("cp show bin/job; echo pass >job", "job --help"),
            "python3 [job --help] adapters\n");
  EXPECT_EQ(started("mkdir app; touch app/__main__.py", "app"), "python3 [app] adapters\n");
  EXPECT_EQ(started("", "--version"), "python3 [--version] adapters\n");
}

TEST(Run, InterpretersAndConsoleScriptsGetTheAdapters) {
  EXPECT_EQ(started("", "python3 a.py"), "python3 [a.py] adapters\n");
  EXPECT_EQ(started("cp show bin/python3.13t", "bin/python3.13t"), "python3.13t [] adapters\n");
  const std::string with_shebang = "echo '#!/usr/bin/env python3' >bin/tool; chmod +x bin/tool";
  EXPECT_TRUE(started(with_shebang, "tool").ends_with("/bin/tool] adapters\n"));
  const std::string wrapped =
      R"(printf '#!/bin/sh\n%s show\n' "'''exec'" >bin/tool; chmod +x bin/tool)";
  EXPECT_EQ(started("cp show bin; " + wrapped, "tool"), "show [] adapters\n");
}

TEST(Run, BadUsageIsNamedAndStartsNothing) {
  expect_failure(run_in_folder("", ""), 2, "usage");
  expect_failure(run_in_folder("", "absent"), 2, "neither a script here nor a command on PATH");
  expect_failure(run_in_folder("cp /bin/true program", "program"), 2, "write ./program");
  expect_failure(run_in_folder("cp /bin/true program; chmod -x program", "./program"), 2,
                 "not executable");
  expect_failure(run_in_folder("", "--limt 1 a.py"), 2, "no option --limt");
  expect_failure(run_in_folder("", "A=1 show"), 2, "a variable goes before");
  expect_failure(run_in_folder("touch a.py", "--trace a.py true"), 2, "looks like a program");
  expect_failure(run_in_folder("cp /bin/true a", "--trace a true"), 2, "looks like a program");
  expect_failure(run_in_folder("", "--limit"), 2, "--limit needs a value");
  expect_failure(run_in_folder("", "--limit lots -c pass"), 2, "MILLPOND_LIMIT has \"lots\"");
  expect_failure(run_in_folder("", "--trace=absent/t.csv -c pass"), 2, "cannot write the trace");
  expect_failure(run_in_folder("", "--trace=bin -c pass"), 2, "Is a directory");
  expect_failure(run_in_folder("", "--summary -c pass"), 2, "--preload");
}

#if HAS_PRELOAD
TEST(Run, AnyOtherProgramGetsThePreloadAndPythonDoesOnRequest) {
  EXPECT_EQ(started("cp show bin/job; mkdir job", "-- job 'a b' --json"),
            "job [a b --json] preload\n");
  EXPECT_EQ(started("", "./show"), "show [] preload\n");
  EXPECT_EQ(started("cp show bin/python3-config", "python3-config"), "python3-config [] preload\n");
  EXPECT_EQ(started("", "--preload -c pass"), "python3 [-c pass] adapters preload\n");
  EXPECT_EQ(started("", "grep -c -m1 libmillpond_preload /proc/self/maps"), "1\n");
}

TEST(Run, TheProgramHasItsOwnStatusAndSignals) {
  EXPECT_EQ(run_in_folder("", "sh -c 'exit 7'").status, 7);
  EXPECT_EQ(started("", "sleep 60 & sleep 0.2; kill -TERM $!; wait $! 2>/dev/null; echo $?"),
            "143\n");
}

TEST(Run, OptionsSetTheVariables) {
  EXPECT_EQ(started("",
                    "--limit cuda:0=1GiB --trace=t.csv --summary sh -c "
                    "'echo $MILLPOND_LIMIT ${MILLPOND_TRACE#$PWD} $MILLPOND_SUMMARY'"),
            "cuda:0=1GiB /t.csv 1\n");
}

TEST(Run, StacksNeedATrace) {
  EXPECT_EQ(started("", "--stacks --trace t.csv sh -c 'echo $MILLPOND_STACKS'"), "1\n");
  expect_failure(run_in_folder("", "--stacks true"), 2, "--stacks needs --trace");
}

TEST(Run, JaxComesUnderALimitOrATraceUnlessTheUserChoseItsAllocator) {
  const std::string show =
      "sh -c 'echo $XLA_PYTHON_CLIENT_ALLOCATOR $XLA_PYTHON_CLIENT_PREALLOCATE'";
  const std::string clear = "unset XLA_PYTHON_CLIENT_ALLOCATOR XLA_PYTHON_CLIENT_PREALLOCATE\n";
  EXPECT_EQ(started(clear, show), "\n");
  EXPECT_EQ(started(clear, "--limit 1GiB " + show), "cuda_async\n");
  EXPECT_EQ(started(clear, "--trace t.csv " + show), "cuda_async false\n");
  EXPECT_EQ(started(clear + "export XLA_PYTHON_CLIENT_ALLOCATOR=bfc", "--trace t.csv " + show),
            "bfc\n");
}
#else
TEST(Run, ABuildWithNoPreloadSaysSo) {
  expect_failure(run_in_folder("", "./show"), 1, "no preloaded library");
}
#endif

}  // namespace
}  // namespace millpond::test
