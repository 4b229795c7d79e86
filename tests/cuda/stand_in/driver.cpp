// A stand-in for NVIDIA's libcuda.so.1, with two GPUs. It allows no more than cuda.h promises:
//
// - The host cannot touch a GPU's memory, and a kernel cannot touch pageable memory or another GPU's.
// - Work is done as late as possible: only when something waits for it.
// - Contexts, streams, events, modules, IPC handles and the bounds of each copy are checked.
// - A freed address is the first to be given out again, but freed memory is not free while another process maps it.
// - A synchronous copy to a GPU returns before it has arrived, unless its memory or context says otherwise.
//
// What the real driver may refuse in a correct program is refused. Any other misuse aborts.
// With STAND_IN_NO_PEER_ACCESS set, the GPUs cannot reach each other. cuda.h leaves it undefined to free memory that
// another process has mapped: that aborts if MPI does it or, with STAND_IN_NO_FREE_WHILE_MAPPED set, if anyone does.
// With STAND_IN_NO_POINTER_SYNC set, no memory can have CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, like that from cuMemMap.

#include "kernels.h"
#include "state.h"

CUresult cuInit(unsigned flags) {
    LOCK;
    REQUIRE(flags == 0);
    if (!arena)
        arena = (CUdeviceptr)mmap(0, view(DEVICES), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(arena != (CUdeviceptr)MAP_FAILED);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **text) { return *text = "refused by the stand-in", CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) {
    LOCK;
    return arena ? (*count = DEVICES, CUDA_SUCCESS) : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    STARTED;
    REQUIRE(0 <= ordinal && ordinal < DEVICES);
    return *device = ordinal, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice) { return snprintf(name, room, "a stand-in"), CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device) {
    STARTED;
    CUcontext context = *result = &contexts[device];
    if (!context->id) {
        context->device = device;
        context->id = ++last_id;
        context->legacy = new CUstream_st{{context->id}};
    }
    // More than a few are a leak.
    REQUIRE(++context->references < 10);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    STARTED;
    for (auto &[address, allocation] : std::map(allocations))
        if (allocation.context == &contexts[device]) release(address);
    contexts[device].id = contexts[device].flags = 0;
    contexts[device].per_thread.clear();
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    STARTED;
    REQUIRE(contexts[device].references > 0);
    return --contexts[device].references ? CUDA_SUCCESS : cuDevicePrimaryCtxReset(device);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    STARTED;
    REQUIRE(context && context->id);
    return *id = context->id, CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags) {
    STARTED;
    return *flags = current()->flags, CUDA_SUCCESS;
}

// Nothing is promised about the copies that are under way.
CUresult cuCtxSetFlags(unsigned flags) {
    STARTED;
    return current()->flags = flags, CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
    REQUIRE(*mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    return std::swap(own, *mode), CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) { return *context = stack.empty() ? 0 : stack.back(), CUDA_SUCCESS; }

CUresult cuCtxPushCurrent(CUcontext context) {
    STARTED;
    REQUIRE(context && context->id && stack.size() < 10);
    return stack.push_back(context), CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    REQUIRE(!stack.empty());
    if (context) *context = stack.back();
    return stack.pop_back(), CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    STARTED;
    REQUIRE(flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING);
    *stream = new CUstream_st{{current()->id}, flags == CU_STREAM_DEFAULT ? current()->legacy : nullptr};
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    STARTED;
    return stream_of(stream)->run_until(stream_of(stream)->end()), CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    STARTED;
    REQUIRE(flags == CU_EVENT_DISABLE_TIMING);
    return *event = new CUevent_st{{current()->id}}, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    STARTED;
    own(event)->stream = stream_of(stream);
    if (event->stream == current()->legacy)
        for (auto &[thread, other] : current()->per_thread)
            event->stream->add([before = CUevent_st{{other->context}, other, other->end()}] { before.wait(); });
    return event->mark = event->stream->end(), CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    STARTED;
    return own(event)->wait(), CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    STARTED;
    return delete own(event), CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t len) {
    STARTED;
    return allocate(address, len, DEVICE);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t len, CUstream) {
    STARTED;
    return allocate(address, len, POOL);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t len, unsigned) {
    STARTED;
    return allocate(address, len, MANAGED);
}

CUresult cuMemHostAlloc(void **start, size_t len, unsigned flags) {
    STARTED;
    REQUIRE(flags == CU_MEMHOSTALLOC_DEVICEMAP);
    return allocate((CUdeviceptr *)start, len, PINNED);
}

CUresult cuMemFree(CUdeviceptr address) {
    STARTED;
    REQUIRE(current() && starting_at(address).kind <= MANAGED);
    Dl_info caller;
    bool is_by_mpi = dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "/libmpi");
    return is_by_mpi ? release(address, true) : release(address);
}

// Both GPUs count as one, and other processes' own memory does not count.
CUresult cuMemGetInfo(size_t *available, size_t *total) {
    STARTED;
    *available = *total = ARENA;
    for (auto &[start, it] : allocations) *available -= it.kind <= MANAGED ? in_pages(it.len) : 0;
    for (int file : lingering) *available -= is_mapped_elsewhere(file) ? lseek(file, 0, SEEK_END) : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *start) {
    STARTED;
    REQUIRE(starting_at((CUdeviceptr)start).kind == PINNED);
    return release((CUdeviceptr)start);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **into, CUdeviceptr address) {
    LOCK;
    if (!arena) return CUDA_ERROR_NOT_INITIALIZED;
    auto *found = find(address);
    Allocation it = found ? found->second : Allocation{};
    for (unsigned i = 0; i < count; i++) {
        auto store = [&](auto value) { *(decltype(value) *)into[i] = found ? value : decltype(value){}; };
        switch (which[i]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT: store(it.kind == POOL ? nullptr : it.context); break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: store(it.kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE); break;
        case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: store(it.syncs_memops); break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID: store(it.id); break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: store(it.kind == MANAGED); break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: store(found ? it.context->device : 0); break;
        case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: store(it.kind == DEVICE); break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: store(found ? found->first : 0); break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: store(it.len); break;
        default: misuse(__func__, "a known attribute");
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute which, CUdeviceptr address) {
    STARTED;
    REQUIRE(which == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && find(address));
    if (getenv("STAND_IN_NO_POINTER_SYNC")) return CUDA_ERROR_NOT_SUPPORTED;
    find(address)->second.copied.wait();
    return find(address)->second.syncs_memops = *(const unsigned *)value, CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) {
    STARTED;
    REQUIRE(to + len <= from || from + len <= to);
    stream_of(stream)->add([=] { memcpy(reach(to, len), reach(from, len), len); });
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t len) {
    STARTED;
    return copy_to_device(to, from, len, current()->legacy);
}

// The same, in a program that is compiled with --default-stream per-thread.
extern "C" CUresult cuMemcpyHtoD_v2_ptds(CUdeviceptr to, const void *from, size_t len) {
    STARTED;
    CUstream &stream = current()->per_thread[gettid()];
    if (!stream) cuStreamCreate(&stream, CU_STREAM_DEFAULT);
    return copy_to_device(to, from, len, stream);
}

// Unlike the real one it does not wait for other streams, so it shows work that was left on them.
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t len) {
    STARTED;
    cuMemcpyAsync((CUdeviceptr)to, from, len, CU_STREAM_LEGACY);
    return cuStreamSynchronize(CU_STREAM_LEGACY);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr base) {
    STARTED;
    Allocation &it = starting_at(base);
    REQUIRE(it.kind == DEVICE && it.context == current());
    *handle = {};
    Exported exported = {getpid(), it.file, it.context->device, it.len, inode_of(it.file)};
    return memcpy(handle, &exported, sizeof exported), CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *base, CUipcMemHandle handle, unsigned flags) {
    STARTED;
    Exported it;
    memcpy(&it, &handle, sizeof it);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && it.process != getpid());
    if (it.device != current()->device && getenv("STAND_IN_NO_PEER_ACCESS")) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    for (auto &[start, other] : allocations)
        if (other.context == current() && inode_of(other.file) == it.inode)
            return other.opens++, *base = start, CUDA_SUCCESS;
    std::string path = "/proc/" + std::to_string(it.process) + "/fd/" + std::to_string(it.file);
    int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    bool is_still_allocated = inode_of(file) == it.inode;
    REQUIRE(is_still_allocated && !flock(file, LOCK_SH));
    return allocate(base, it.len, IMPORTED, file);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr base) {
    STARTED;
    Allocation &it = starting_at(base);
    REQUIRE(it.kind == IMPORTED && it.context == current());
    return --it.opens ? CUDA_SUCCESS : release(base);
}

// What stands for a dma-buf is the allocation's file, with its position at the first byte.
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t len, CUmemRangeHandleType type,
                                       unsigned long long flags) {
    STARTED;
    auto *found = find(address);
    REQUIRE(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && !flags && address % PAGE == 0 && len % PAGE == 0);
    REQUIRE(found && found->second.kind == DEVICE && found->second.context == current());
    REQUIRE(address + len <= found->first + in_pages(found->second.len));
    int file = open(("/proc/self/fd/" + std::to_string(found->second.file)).c_str(), O_RDWR | O_CLOEXEC);
    REQUIRE(lseek(file, address - found->first, SEEK_SET) >= 0);
    return *(int *)handle = file, CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    STARTED;
    struct Header {
        unsigned magic;
        unsigned short version, own_len;
        size_t len;
    } const *fat_binary = (const Header *)image;
    REQUIRE((size_t)image % 8 == 0 && fat_binary->magic == 0xba55ed50);
    *module = new CUmod_st{{current()->id}, std::string((char *)image, fat_binary->own_len + fat_binary->len)};
    return CUDA_SUCCESS;
}

// The kernel must be in what nvcc compiled. What runs is the same source, compiled for the host.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    STARTED;
    REQUIRE(own(module)->image.find(std::string(".entry ") + name + "(") != std::string::npos);
    void *code = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
    REQUIRE(code);
    return *function = new CUfunc_st{{current()->id}, code, !strcmp(name, "weft_copy")}, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned, CUstream stream, void **parameters, void **extra) {
    STARTED;
    REQUIRE(own(function) && blocks >= 1 && blocks < 1u << 31 && threads >= 1 && threads <= 1024 && !extra);
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1);
    Launch launch = {function->code, blocks, threads};
    // Buffers, plans (which may be null) and numbers.
    const char *kinds = function->is_copy ? "bpnbpnnn" : "bbnn";
    for (int i = 0; kinds[i]; i++) {
        size_t value = *(size_t *)parameters[i];
        launch.parameters[i] = value + (kinds[i] == 'b' || (kinds[i] == 'p' && value) ? view(current()->device) : 0);
    }
    return stream_of(stream)->add([=] { run_kernel(launch); }), CUDA_SUCCESS;
}
