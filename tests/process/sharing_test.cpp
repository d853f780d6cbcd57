// Shared buffers between separate programs, and tags and buffers across a fork.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "core/descriptor.h"
#include "support/partner.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr size_t kBytes = 3 * kPage + 5;

/// One byte, with room for the descriptors of one export.
struct Message {
  char byte = 0;
  iovec text{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr header{nullptr, 0, &text, 1, control.data(), control.size(), 0};

  cmsghdr* rights() { return reinterpret_cast<cmsghdr*>(control.data()); }
};

void send_export(int socket, const Export& descriptors) {
  Message message;
  cmsghdr* rights = message.rights();
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(2 * sizeof(int));
  std::memcpy(CMSG_DATA(rights), descriptors.all().data(), 2 * sizeof(int));
  EXPECT_EQ(sendmsg(socket, &message.header, MSG_NOSIGNAL), 1);
}

Export receive_export(int socket) {
  Message message;
  std::vector<int> descriptors;
  if (recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC) == 1) {
    descriptors.resize(2);
    std::memcpy(descriptors.data(), CMSG_DATA(message.rights()), 2 * sizeof(int));
  }
  return Export(descriptors);
}

void expect_the_kernel_refuses_writes(const Export& descriptors, const SharedBuffer& view) {
  EXPECT_NE(mprotect(view.data(), kPage, PROT_READ | PROT_WRITE), 0);
  EXPECT_EQ(pwrite(descriptors.memory(), "x", 1, 0), -1);
  const std::string path = "/proc/self/fd/" + std::to_string(descriptors.memory());
  EXPECT_TRUE(geteuid() == 0 || !Descriptor(open(path.c_str(), O_RDWR)).is_open());
}

TEST(Sharing, AnUnprivilegedProgramReadsOneBufferAndWritesAnother) {
  if (is_child()) {
    drop_privileges();
    const Export question = receive_export(socket_to_parent());
    const SharedBuffer input = question.import();
    const SharedBuffer output = receive_export(socket_to_parent()).import();
    ASSERT_EQ(input.size(), kBytes);
    EXPECT_EQ(input.access(), Access::ReadOnly);
    EXPECT_EQ(stats().live_bytes, 8 * kPage);
    EXPECT_OK(allocator().copy_device_to_device(output.data(), input.data(), kBytes, 0));
    EXPECT_EQ(allocator().copy_device_to_device(input.data(), output.data(), kBytes, 0),
              Error::InvalidArgument);
    if (device().is_cpu()) {
      expect_the_kernel_refuses_writes(question, input);
    }
    EXPECT_EQ(Export(input).import().access(), Access::ReadOnly);
    EXPECT_EQ(backend().take_faults(), "");
    return;
  }
  Partner partner;
  const SharedBuffer input = shared_with(pattern(kBytes));
  const SharedBuffer output = shared_with(Bytes(kBytes));
  send_export(partner.socket(), Export(input, Access::ReadOnly));
  send_export(partner.socket(), Export(output));
  // None of this may move the pages that the partner has.
  scribble(OwnedStream(), 4 * kMiB);
  EXPECT_OK(trim(device()));
  partner.expect_end(0);
  EXPECT_TRUE(same_bytes(contents_of(output.data(), kBytes), pattern(kBytes)));
}

TEST(Sharing, TheImporterOutlivesAnExporterThatIsKilled) {
  if (is_child()) {
    const SharedBuffer buffer = shared_with(pattern(kBytes));
    send_export(socket_to_parent(), Export(buffer));
    char nothing = 0;
    EXPECT_EQ(read(socket_to_parent(), &nothing, 1), 0);
    (void)raise(SIGKILL);
  }
  Partner partner;
  const Export descriptors = receive_export(partner.socket());
  const SharedBuffer early = descriptors.import();
  partner.expect_end(-1);
  ASSERT_EQ(early.size(), kBytes);
  EXPECT_TRUE(same_bytes(contents_of(early.data(), kBytes), pattern(kBytes)));
  EXPECT_OK(upload(early.data(), pattern(kBytes, 1).data(), kBytes));
  EXPECT_TRUE(same_bytes(contents_of(descriptors.import().data(), kBytes), pattern(kBytes, 1)));
}

TEST(Sharing, AProgramWithoutVirtualMemoryCannotImport) {
  if (is_child()) {
    EXPECT_EQ(SharedBuffer::import_descriptors(receive_export(socket_to_parent()).all()).error(),
              Error::NotSupported);
    return;
  }
  Partner partner("MILLPOND_VIRTUAL_MEMORY=0");
  send_export(partner.socket(), Export(shared_with(pattern(100))));
  partner.expect_end(0);
}

void use_inherited(GrowableBuffer& buffer, const SharedBuffer& shared) {
  const Error expected = device().is_cpu() ? Error::Ok : Error::InvalidState;
  EXPECT_EQ(wake_tag(device(), kWeights), expected);
  EXPECT_EQ(buffer.resize(4 * kPage), expected);
  EXPECT_EQ(shared.export_descriptors().error(), expected);
  if (device().is_cpu()) {
    EXPECT_TRUE(same_bytes(contents_of(buffer.data(), kBytes), pattern(kBytes)));
    std::memset(buffer.data(), 0, buffer.size());
    std::memset(shared.data(), 1, shared.size());
  }
  buffer = {};
}

TEST(Fork, OnTheCpuTheChildHasItsOwnTagsButTheSameSharedBuffers) {
  if (!continues_in_child()) {
    return;
  }
  // Nothing is large enough to be staged, as a sanitizer cannot follow a fork among threads.
  GrowableBuffer buffer = growable(kBytes, kWeights);
  const HostBlock contents(pattern(kBytes));
  ASSERT_OK(upload(buffer.data(), contents.data(), kBytes));
  const SharedBuffer shared = shared_with(Bytes(10));
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Keep));
  const pid_t child = fork();
  if (child == 0) {
    use_inherited(buffer, shared);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  ASSERT_OK(wake_tag(device(), kWeights));
  EXPECT_TRUE(same_bytes(contents_of(buffer.data(), kBytes), pattern(kBytes)));
  EXPECT_TRUE(same_bytes(contents_of(shared.data(), 10), Bytes(10, device().is_cpu() ? 1 : 0)));
}

TEST(TagNames, AProcessHasAtMost128) {
  if (continues_in_child()) {
    for (int tag = 0; tag < 128; ++tag) {
      EXPECT_OK(set_current_tag(std::to_string(tag).c_str()));
    }
    EXPECT_EQ(set_current_tag("one more"), Error::InvalidArgument);
    EXPECT_OK(set_current_tag("5"));
  }
}

}  // namespace
}  // namespace millpond::test
