#include "check.h"

#include <stdio.h>
#include <string.h>

static int failures;
static millpond_error_t logged;

void check_at(const char* file, int line, const char* text, bool holds) {
  if (!holds) {
    fprintf(stderr, "%s:%d: %s\n  last message: %s\n", file, line, text,
            millpond_last_error_message());
    ++failures;
  }
}

bool failed_with(millpond_error_t got, millpond_error_t wanted, const char* word) {
  return got == wanted && strstr(millpond_last_error_message(), word) != NULL;
}

int failure_count(void) { return failures; }

static void record(millpond_error_t error, const char* message, void* context) {
  CHECK(strcmp(message, millpond_last_error_message()) == 0);
  *(millpond_error_t*)context = error;
}

void start_logging(void) { millpond_set_log_handler(record, &logged); }

millpond_error_t take_logged(void) {
  const millpond_error_t error = logged;
  logged = MILLPOND_OK;
  return error;
}
