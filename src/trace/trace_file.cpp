#include "trace/trace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "core/failure.h"
#include "core/quiet_writes.h"
#include "core/sizes.h"
#include "formats/csv_text.h"

namespace millpond::trace {
namespace {

constexpr std::string_view kStart =
    "# millpond trace 1\naction,id,size,stream,time_ns,device,tag\n";
constexpr std::string_view kStartWithStacks =
    "# millpond trace 2\naction,id,size,stream,time_ns,device,tag,"
    "stack,frame,file,line,function,offset,build_id\n";
constexpr std::string_view kEnd = "# end\n";
/// Small enough to stay in the cache until it is written.
constexpr size_t kTextSize = 64 * kKiB;
/// With the longest tag, all of it quotes.
constexpr size_t kLongestRow = 1024;

char* put(char* out, std::string_view text) { return std::copy(text.begin(), text.end(), out); }

char* put_field(char* out, uint64_t number) {
  constexpr size_t kMostDigits = 20;
  out = std::to_chars(out, out + kMostDigits, number).ptr;
  *out = ',';
  return out + 1;
}

Error cannot_write(const std::string& path, Error error) {
  (void)fail_in_system("writing");
  return fail(error, "cannot record a trace to %s: %s", path.c_str(), last_error_message());
}

}  // namespace

Result<std::unique_ptr<TraceFile>> TraceFile::create(const std::string& path, int64_t start_ns,
                                                     bool with_stacks) {
  auto trace = std::make_unique<TraceFile>();
  trace->path_ = path;
  trace->start_ns_ = start_ns;
  trace->with_stacks_ = with_stacks;
  trace->text_.resize(kTextSize);
  trace->file_ = Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!trace->file_.is_open()) {
    return cannot_write(path, Error::InvalidArgument);
  }
  // Emptied only under the lock, or the workers of one job would cut each other's files.
  struct stat status {};
  if (const int file = trace->descriptor(); fstat(file, &status) == 0 && !S_ISCHR(status.st_mode)) {
    if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return fail(Error::InvalidState, "another process is recording a trace to %s", path.c_str());
    }
    if (S_ISREG(status.st_mode) && ftruncate(file, 0) != 0) {
      return cannot_write(path, Error::InvalidArgument);
    }
  }
  MILLPOND_TRY(trace->write(with_stacks ? kStartWithStacks : kStart));
  return trace;
}

// Closing is not enough while a new child still has a copy of the descriptor.
TraceFile::~TraceFile() { flock(file_.get(), LOCK_UN); }

Error TraceFile::write(std::string_view text) {
  while (!text.empty()) {
    const QuietWrites quiet;
    const ssize_t written = ::write(file_.get(), text.data(), text.size());
    if (written < 0 && errno != EINTR) {
      return cannot_write(path_, Error::Internal);
    }
    text.remove_prefix(static_cast<size_t>(std::max<ssize_t>(written, 0)));
  }
  return Error::Ok;
}

const std::string& TraceFile::ending_for(const Event& event) {
  if (last_ending_ != nullptr && event.tag == last_tag_ && event.source == last_source_) {
    return *last_ending_;
  }
  std::string& ending = endings_[event.tag][event.source];
  if (ending.empty()) {
    ending = event.source == kCpu      ? "cpu"
             : event.source == kPinned ? "pinned"
                                       : "cuda:" + std::to_string(event.source);
    ending += ',';
    formats::append_text(ending, event.tag != nullptr ? event.tag : "");
    ending += '\n';
  }
  last_tag_ = event.tag;
  last_source_ = event.source;
  last_ending_ = &ending;
  return ending;
}

TraceFile::Block& TraceFile::add_block(const Event& event) {
  Blocks::iterator entry;
  if (spares_.empty()) {
    entry = live_.try_emplace(event.address).first;
  } else {
    spares_.back().key() = event.address;
    entry = live_.insert(std::move(spares_.back())).position;
    spares_.pop_back();
  }
  Block& block = entry->second;
  char* const start = block.fields.data();
  block.length =
      static_cast<size_t>(put_field(put_field(start, ++allocations_), event.size) - start);
  block.ending = &ending_for(event);
  return block;
}

char* TraceFile::write_row(char* out, const Event& event, const Block& block) {
  out = event.size == 0            ? put(out, "free,")
        : event.address != nullptr ? put(out, "allocate,")
                                   : put(out, "refuse,");
  // All of it, as a copy of fixed size has no branch.
  std::copy(block.fields.begin(), block.fields.end(), out);
  out += block.length;
  if (event.stream != nullptr && event.stream != std::exchange(last_stream_, event.stream)) {
    const auto next = static_cast<uint32_t>(streams_.size());
    last_stream_number_ = streams_.try_emplace(event.stream, next).first->second;
  }
  out = event.stream != nullptr ? put_field(out, last_stream_number_) : put(out, ",");
  out = put_field(out, static_cast<uint64_t>(event.time - start_ns_));
  return put(out, *block.ending);
}

TraceFile::Block TraceFile::refusal(const Event& event) {
  // Version 1 has no such row. A pipe cannot be changed, so readers take the row there too.
  [[maybe_unused]] const ssize_t changed = pwrite(file_.get(), "2", 1, kStart.find('1'));
  Block block{.ending = &ending_for(event)};
  char* const start = block.fields.data();
  block.length = static_cast<size_t>(put_field(put(start, ","), event.size) - start);
  return block;
}

// Definitions come before the row that needs them, so the file may be cut anywhere.
Error TraceFile::write_request(char*& out, const Event& event) {
  uint32_t stack = 0;
  if (with_stacks_ && event.stack != 0) {
    std::string rows;
    stack = stack_rows_.number_of(event.stack, rows);
    if (!rows.empty()) {
      MILLPOND_TRY(write(std::string(text_.data(), std::exchange(out, text_.data())) + rows));
    }
  }
  out = event.address != nullptr ? write_row(out, event, add_block(event))
                                 : write_row(out, event, refusal(event));
  if (stack != 0) {
    out[-1] = ',';
    out = put_field(out, stack);
    out[-1] = '\n';
  }
  return Error::Ok;
}

Error TraceFile::append(std::span<const Event> events) {
  char* out = text_.data();
  for (const Event& event : events) {
    if (event.size != 0) {
      MILLPOND_TRY(write_request(out, event));
    } else if (Blocks::node_type freed = live_.extract(event.address)) {
      out = write_row(out, event, freed.mapped());
      spares_.push_back(std::move(freed));
    }
    if (out + kLongestRow > text_.data() + text_.size()) {
      MILLPOND_TRY(write({text_.data(), std::exchange(out, text_.data())}));
    }
  }
  return write({text_.data(), out});
}

Error TraceFile::finish() { return write(kEnd); }

}  // namespace millpond::trace
