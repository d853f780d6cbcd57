#pragma once

#include <millpond/c_api.h>

void check_at(const char* file, int line, const char* text, bool holds);
bool failed_with(millpond_error_t got, millpond_error_t wanted, const char* word);
int failure_count(void);

#define CHECK(condition) check_at(__FILE__, __LINE__, #condition, (condition))
#define CHECK_OK(call) CHECK((call) == MILLPOND_OK)
/// The call gives that code, and a message with that word.
#define CHECK_FAILS(call, code, word) CHECK(failed_with((call), MILLPOND_ERROR_##code, (word)))

void start_logging(void);
/// The code that the log handler has heard since the last call, or `MILLPOND_OK`.
millpond_error_t take_logged(void);

void test_memory(millpond_device_t device);
void test_serving(millpond_device_t device);
void test_planning(void);
