#include "fake_cuda/driver/user_objects.h"

#include <utility>

#include "fake_cuda/driver/graphs.h"

namespace fake_cuda {
namespace {

using UserObjects = HandleTable<UserObject>;

void destroy_if_unused(UserObject& object) {
  if (object.callers_references != 0 || object.graph_references != 0) {
    return;
  }
  if (!std::exchange(object.launches, {}).query()) {
    violation("in use: a user object is destroyed under a launch");
  }
  run_callback(std::exchange(object.destructor, nullptr));
  UserObjects::destroy(object);
  --live().user_objects;
}

void drop_callers_references(UserObject& object, size_t count) {
  if (count == 0 || count > object.callers_references) {
    violation("misuse: giving up %zu of %zu references to a user object", count,
              object.callers_references);
    throw Refusal{CUDA_ERROR_INVALID_VALUE};
  }
  object.callers_references -= count;
}

}  // namespace

GraphReference::~GraphReference() {
  --object_->graph_references;
  destroy_if_unused(*object_);
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuUserObjectCreate(CUuserObject* object_out, void* ptr, CUhostFn destroy,
                            unsigned int initialRefcount, unsigned int flags) {
  return call("cuUserObjectCreate", Path::Locked, [&] {
    require(destroy != nullptr && initialRefcount != 0 &&
            flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    UserObject& object = UserObjects::create();
    object.destructor = [=] { destroy(ptr); };
    object.callers_references = initialRefcount;
    *object_out = UserObjects::handle_of(object);
    ++live().user_objects;
  });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned int count) {
  return call("cuUserObjectRelease", Path::Locked, [&] {
    UserObject& found = UserObjects::find(object);
    drop_callers_references(found, count);
    destroy_if_unused(found);
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned int count,
                                 unsigned int flags) {
  return call("cuGraphRetainUserObject", Path::Locked, [&] {
    Graph& holder = Graphs::find(graph);
    UserObject& found = UserObjects::find(object);
    require(count != 0 && flags <= CU_GRAPH_USER_OBJECT_MOVE);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) {
      drop_callers_references(found, count);
    }
    holder.contents.references.push_back(std::make_shared<GraphReference>(found));
  });
}
