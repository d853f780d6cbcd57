#include "pool/pages/asides.h"

namespace millpond::pool {

void Asides::remove(const Entry& entry) {
  Entry** link = &newest_;
  while (*link != &entry) {
    link = &(*link)->older;
  }
  *link = entry.older;
  ended_.fetch_add(1);
  ended_.notify_all();
}

bool Asides::any_up_to(uint64_t number) const {
  const Entry* entry = newest_;
  while (entry != nullptr && entry->number > number) {
    entry = entry->older;
  }
  return entry != nullptr;
}

bool Asides::wait(DeviceLock& lock) {
  const bool there_were_some = any();
  for (const uint64_t begun = begun_; any_up_to(begun);) {
    lock.without([&, ended = ended_.load()] { ended_.wait(ended); });
  }
  return there_were_some;
}

}  // namespace millpond::pool
