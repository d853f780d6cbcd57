#pragma once

#include "fake_cuda/driver/handle_table.h"
#include "fake_cuda/driver/timeline.h"

namespace fake_cuda {

struct UserObject : Object {
  using Handle = CUuserObject;
  static constexpr std::string_view kKind = "user object";

  std::function<void()> destructor;
  size_t callers_references = 0;
  size_t graph_references = 0;
  /// The launches that have held the object. Its destructor tells the host that they have ended.
  Marker launches;
};

/// A graph's hold on a user object, which its clones, executables and launches share.
class GraphReference {
 public:
  explicit GraphReference(UserObject& object) : object_(&object) { ++object.graph_references; }
  ~GraphReference();
  GraphReference(const GraphReference&) = delete;
  GraphReference& operator=(const GraphReference&) = delete;

  void add_launch(const Marker& end) { object_->launches.join(end); }

 private:
  UserObject* object_;
};

}  // namespace fake_cuda
