#include "platform/cuda/gpu.hpp"

#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "platform/cuda/driver_api.hpp"

namespace ringlet {
namespace {

constexpr auto kFileHandle = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// Makes a context current for a while. If it cannot, the calls that follow say why.
class InContext {
 public:
  explicit InContext(CUcontext context) {
    driver_.current_context(&outer_);
    has_switched_ = outer_ != context && driver_.set_context(context) == CUDA_SUCCESS;
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    if (has_switched_) driver_.set_context(outer_);
  }

 protected:
  const DriverApi& driver_ = cuda();

 private:
  CUcontext outer_ = nullptr;
  bool has_switched_;
};

// Also lifts the ban on allocating and waiting that any thread's capture puts on this one.
class SettingUp : InContext {
 public:
  explicit SettingUp(CUcontext context) : InContext(context) { driver_.swap_capture_mode(&mode_); }
  ~SettingUp() { driver_.swap_capture_mode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

GpuId id_of(CUdevice device) {
  CUuuid uuid{};
  check_cuda(cuda().device_uuid(&uuid, device), "identify a GPU");
  return std::bit_cast<GpuId>(uuid);
}

CUstream as_stream(CudaStream stream) {
  return static_cast<CUstream>(stream);
}

class DriverGpu final : public Gpu {
 public:
  explicit DriverGpu(CUcontext context) : context_(context) {
    const SettingUp scope(context_);
    check_cuda(cuda().context_device(&device_), "find the GPU of a CUDA context");
    std::array<char, 256> name{};
    check_cuda(cuda().device_name(name.data(), name.size() - 1, device_), "name a GPU");
    info_ = {device_, id_of(device_), name.data(),
             10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                 attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
             attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
    can_share_ = attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
                 attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    own_stream_ = make_stream();
  }

  const GpuInfo& info() const override { return info_; }

  PointerInfo describe(const void* pointer) const override {
    const InContext scope(context_);
    const PointerInfo found = describe_pointer(pointer);
    if (found.kind != PointerInfo::Kind::kPinned) return found;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    CUdeviceptr on_device = 0;
    void* value = &on_device;
    const auto address = reinterpret_cast<CUdeviceptr>(pointer);
    const bool is_mapped =
        cuda().pointer_attributes(1, &attribute, &value, address) == CUDA_SUCCESS;
    return is_mapped && on_device == address ? found : PointerInfo();
  }

  GpuHandle allocate(size_t bytes) override {
    const SettingUp scope(context_);
    CUdeviceptr address = 0;
    check_cuda(cuda().allocate(&address, bytes), allocating(bytes));
    return own(address, cuda().free);
  }

  ShareableMemory allocate_shareable(size_t bytes) override {
    if (!can_share_) return {};
    const SettingUp scope(context_);
    const CUmemAllocationProp properties = shareable();
    CUmemGenericAllocationHandle raw = 0;
    const CUresult result = cuda().create_memory(&raw, round_up(bytes), &properties, 0);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) check_cuda(result, allocating(bytes));
    if (result != CUDA_SUCCESS) return {};
    const GpuHandle allocation = own(raw, cuda().release_memory);
    Handle file = Handle::from([&] {
      NativeHandle native = kNoHandle;
      return cuda().export_memory(&native, raw, kFileHandle, 0) == CUDA_SUCCESS ? native
                                                                                : kNoHandle;
    });
    if (!file) return {};
    ShareableMemory shared{.file = std::move(file)};
    shared.memory = map(raw, round_up(bytes));
    return shared;
  }

  GpuHandle map_peer(const Handle& file, size_t bytes, const GpuId& owner) override {
    const SettingUp scope(context_);
    if (!can_share_ || !may_reach(owner)) return {};
    CUmemGenericAllocationHandle raw = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the descriptor so
    void* shared = reinterpret_cast<void*>(static_cast<intptr_t>(file.native()));
    if (cuda().import_memory(&raw, shared, kFileHandle) != CUDA_SUCCESS) return {};
    const GpuHandle allocation = own(raw, cuda().release_memory);
    return map(raw, round_up(bytes));
  }

  PinnedMemory allocate_pinned(size_t bytes) override {
    const SettingUp scope(context_);
    bytes = round_up_to_granule(bytes);
    PinnedMemory memory{map_private_memory(bytes)};
    void* host = memory.host.get();
    check_cuda(cuda().pin(host, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
               fmt::format("pin {} bytes of host memory", bytes));
    CUdeviceptr address = 0;
    const CUresult result = cuda().pinned_address(&address, host, 0);
    memory.device = own(address, [host](CUdeviceptr) { cuda().unpin(host); });
    check_cuda(result, "map pinned memory");
    return memory;
  }

  void upload(Address target, std::span<const std::byte> bytes) override {
    const SettingUp scope(context_);
    check_cuda(cuda().copy(target, reinterpret_cast<CUdeviceptr>(bytes.data()), bytes.size(),
                           own_stream_.get<CUstream_st>()),
               "copy to the GPU");
    finish_stream(own_stream_.get());
  }

  GpuKernel load_kernel(std::span<const std::byte* const> images, const char* name,
                        size_t argument_bytes) override {
    const std::lock_guard lock(kernel_mutex_);
    if (kernel_.function) return kernel_;
    const SettingUp scope(context_);
    module_ = load_module(images);
    CUfunction function = nullptr;
    int threads = 0;
    check_cuda(cuda().find_function(&function, module_.get<CUmod_st>(), name), "find a kernel");
    check_cuda(
        cuda().function_attribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function),
        "ask about a kernel");
    const GpuKernel kernel{function, static_cast<uint32_t>(threads)};
    launch(kernel, 1, 1, own_stream_.get(), std::vector<std::byte>(argument_bytes).data());
    finish_stream(own_stream_.get());
    return kernel_ = kernel;
  }

  void launch(const GpuKernel& kernel, uint32_t blocks, uint32_t threads, CudaStream stream,
              const void* argument) override {
    const InContext scope(context_);
    void* arguments = const_cast<void*>(argument);
    check_cuda(cuda().launch(static_cast<CUfunction>(kernel.function), blocks, 1, 1, threads, 1, 1,
                             0, as_stream(stream), &arguments, nullptr),
               "launch a kernel");
  }

  GpuHandle make_event() override {
    const SettingUp scope(context_);
    CUevent event = nullptr;
    check_cuda(cuda().create_event(&event, CU_EVENT_DISABLE_TIMING), "create an event");
    return own(event, cuda().destroy_event);
  }

  void record(const GpuHandle& event, CudaStream stream) override {
    const InContext scope(context_);
    check_cuda(cuda().record_event(event.get<CUevent_st>(), as_stream(stream)), "record an event");
  }

  void make_wait(CudaStream stream, const GpuHandle& event) override {
    const InContext scope(context_);
    check_cuda(cuda().wait_for_event(as_stream(stream), event.get<CUevent_st>(), 0),
               "make a stream wait");
  }

  std::optional<uint64_t> capture_id(CudaStream stream) override {
    const InContext scope(context_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    const CUresult result =
        cuda().capture_info(as_stream(stream), &status, &id, nullptr, nullptr, nullptr);
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED ||
        result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
      fail(RINGLET_INVALID_USAGE, "the stream is in a capture that has failed, or would spoil one");
    }
    check_cuda(result, "ask about a stream");
    return status == CU_STREAM_CAPTURE_STATUS_NONE ? std::nullopt : std::optional<uint64_t>(id);
  }

  void finish_event(const GpuHandle& event) override {
    const SettingUp scope(context_);
    check_cuda(cuda().finish_event(event.get<CUevent_st>()), "wait for the GPU");
  }

  void finish_all() override {
    const SettingUp scope(context_);
    check_cuda(cuda().finish_context(), "wait for the GPU");
  }

  GpuHandle make_stream() override {
    const SettingUp scope(context_);
    CUstream stream = nullptr;
    check_cuda(cuda().create_stream(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return own(stream, cuda().destroy_stream);
  }

  void finish_stream(CudaStream stream) override {
    const InContext scope(context_);
    check_cuda(cuda().finish_stream(as_stream(stream)), "wait for the GPU");
  }

  void copy(void* target, const void* source, size_t bytes, CudaStream stream) override {
    const InContext scope(context_);
    check_cuda(cuda().copy(reinterpret_cast<CUdeviceptr>(target),
                           reinterpret_cast<CUdeviceptr>(source), bytes, as_stream(stream)),
               "copy to or from the GPU");
  }

  void begin_capture(CudaStream stream) override {
    const InContext scope(context_);
    check_cuda(cuda().begin_capture(as_stream(stream), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
               "begin a capture");
  }

  GpuHandle end_capture(CudaStream stream) override {
    const InContext scope(context_);
    CUgraph graph = nullptr;
    check_cuda(cuda().end_capture(as_stream(stream), &graph), "end a capture");
    const GpuHandle captured = own(graph, cuda().destroy_graph);
    CUgraphExec executable = nullptr;
    check_cuda(cuda().instantiate(&executable, graph, 0), "instantiate a graph");
    return own(executable, cuda().destroy_executable);
  }

  void replay(const GpuHandle& graph, CudaStream stream) override {
    const InContext scope(context_);
    check_cuda(cuda().launch_graph(graph.get<CUgraphExec_st>(), as_stream(stream)),
               "launch a graph");
  }

 private:
  // Releasing may fail, as it does once the driver has shut down, and nothing can be done about it.
  template <typename Raw, typename Release>
  GpuHandle own(Raw raw, Release release) const {
    return {std::bit_cast<uint64_t>(raw), [raw, release, context = context_] {
              const SettingUp scope(context);
              release(raw);
            }};
  }

  int attribute(CUdevice_attribute which) const {
    int value = 0;
    check_cuda(cuda().device_attribute(&value, which, device_), "ask about a GPU");
    return value;
  }

  std::string allocating(size_t bytes) const {
    return fmt::format("allocate {} bytes on GPU {}", bytes, info_.ordinal);
  }

  CUmemAllocationProp shareable() const {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = kFileHandle;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device_;
    return properties;
  }

  size_t round_up(size_t bytes) const {
    const CUmemAllocationProp properties = shareable();
    size_t granule = 0;
    check_cuda(cuda().granularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
               "ask about a GPU's memory");
    return (bytes + granule - 1) / granule * granule;
  }

  // Of a GPU that this process cannot see, only trying will tell.
  bool may_reach(const GpuId& owner) const {
    for (int ordinal = count_gpus() - 1; ordinal >= 0 && owner != info_.id; --ordinal) {
      CUdevice other = 0;
      int can_access = 0;
      if (cuda().device(&other, ordinal) != CUDA_SUCCESS || id_of(other) != owner) continue;
      return cuda().can_access_peer(&can_access, device_, other) == CUDA_SUCCESS && can_access != 0;
    }
    return true;
  }

  // Empty if it cannot be. The mapping keeps the allocation alive.
  GpuHandle map(CUmemGenericAllocationHandle allocation, size_t bytes) const {
    CUdeviceptr address = 0;
    if (cuda().reserve_addresses(&address, bytes, 0, 0, 0) != CUDA_SUCCESS) return {};
    const bool is_mapped = cuda().map(address, bytes, 0, allocation, 0) == CUDA_SUCCESS;
    GpuHandle mapping = own(address, [bytes, is_mapped](CUdeviceptr start) {
      if (is_mapped) cuda().unmap(start, bytes);
      cuda().free_addresses(start, bytes);
    });
    const CUmemAccessDesc access{shareable().location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (!is_mapped || cuda().set_access(address, bytes, &access, 1) != CUDA_SUCCESS) return {};
    return mapping;
  }

  GpuHandle load_module(std::span<const std::byte* const> images) const {
    CUresult first = CUDA_SUCCESS;
    for (const std::byte* image : images) {
      CUmodule loaded = nullptr;
      const CUresult result = cuda().load_module(&loaded, image);
      if (result == CUDA_SUCCESS) return own(loaded, cuda().unload_module);
      if (result == CUDA_ERROR_OUT_OF_MEMORY) check_cuda(result, "load Ringlet's kernel");
      if (first == CUDA_SUCCESS) first = result;
    }
    const char* reason = "no image";
    cuda().error_name(first, &reason);
    fail(RINGLET_INVALID_USAGE,
         "this Ringlet has no code that a driver for CUDA {}.{} can run on {} (sm_{}): {}; update "
         "the driver, or build with RINGLET_CUDA_ARCHITECTURES={} and an older toolkit, or Clang",
         cuda().version / 1000, cuda().version % 1000 / 10, info_.name, info_.capability, reason,
         info_.capability);
  }

  CUcontext context_;
  CUdevice device_ = 0;
  GpuInfo info_;
  bool can_share_ = false;
  GpuHandle own_stream_;

  std::mutex kernel_mutex_;
  GpuHandle module_;
  GpuKernel kernel_;
};

}  // namespace

std::shared_ptr<Gpu> gpu_of(CudaContext context) {
  struct Registry {
    std::mutex mutex;
    std::map<CudaContext, std::weak_ptr<Gpu>> gpus;
  };
  // Never destroyed: communicators may be made while the process exits.
  static auto& registry = *new Registry;
  const std::lock_guard lock(registry.mutex);
  std::shared_ptr<Gpu> gpu = registry.gpus[context].lock();
  if (!gpu)
    registry.gpus[context] = gpu = std::make_shared<DriverGpu>(static_cast<CUcontext>(context));
  return gpu;
}

}  // namespace ringlet
