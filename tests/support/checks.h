#pragma once

#include <gtest/gtest.h>
#include <millpond/error.h>

#include <ostream>
#include <string_view>

namespace millpond {

inline std::ostream& operator<<(std::ostream& out, Error error) { return out << to_string(error); }

namespace test {

inline testing::AssertionResult succeeded(Error error) {
  if (error == Error::Ok) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << error << ": " << last_error_message();
}

inline testing::AssertionResult mentions(std::string_view text, std::string_view word) {
  return testing::AssertionResult(text.find(word) != std::string_view::npos)
         << "looked for \"" << word << "\" in \"" << text << '"';
}

}  // namespace test
}  // namespace millpond

#define EXPECT_OK(error) EXPECT_TRUE(::millpond::test::succeeded(error))
#define ASSERT_OK(error) ASSERT_TRUE(::millpond::test::succeeded(error))
