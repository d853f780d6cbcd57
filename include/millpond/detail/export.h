#pragma once

/// Marks the few symbols that libmillpond exports; all others are hidden.
#define MILLPOND_API __attribute__((visibility("default")))
