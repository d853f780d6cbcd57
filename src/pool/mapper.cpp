#include "pool/mapper.h"

#include "core/failure.h"

namespace millpond::pool {

Error Mapper::attach(Address address, Page& page) {
  if (!page.created) {
    ++calls;
    const Result<PageHandle> handle = source->create(page.size);
    MILLPOND_TRY(handle.error());
    page.handle = *handle;
    page.created = true;
    tally.add(page.size);
  }
  if (!page.mapped) {
    ++calls;
    MILLPOND_TRY(source->map({address, address + page.size}, page.handle));
    page.mapped = true;
  }
  return Error::Ok;
}

Error Mapper::attach_shared(Address address, Page& page, int& descriptor) {
  ++calls;
  MILLPOND_TRY(source->map_shared({address, address + page.size}, descriptor));
  page.mapped = page.shared = true;
  tally.add(page.size);
  return Error::Ok;
}

Error Mapper::detach(Address address, Page& page) {
  if (page.mapped) {
    ++calls;
    MILLPOND_TRY(source->unmap({address, address + page.size}));
    page.mapped = false;
    tally.remove(page.shared ? page.size : 0);
  }
  if (page.created) {
    ++calls;
    MILLPOND_TRY(source->release(page.handle));
    page.created = false;
    tally.remove(page.size);
  }
  return Error::Ok;
}

Error Mapper::grant_access(Range range, bool writable) {
  ++calls;
  return source->grant_access(range, writable);
}

}  // namespace millpond::pool
