// The back ends of this build: each one's DeviceType, and its folder. The folder defines
// `backend::Backend& millpond::FOLDER::backend_instance() noexcept`.

MILLPOND_BACKEND(CPU, cpu)
#if MILLPOND_HAS_CUDA
MILLPOND_BACKEND(CUDA, cuda)
#endif
