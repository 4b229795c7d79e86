// A stand-in for NVIDIA's libcuda.so.1, with two GPUs. It allows no more than cuda.h promises:
//
// - The host cannot touch a GPU's memory, and a kernel cannot touch pageable memory or another GPU's.
// - Work is done as late as possible: only when something waits for it.
// - Contexts, streams, events, modules, IPC handles and the bounds of each copy are checked.
// - A freed address is the first to be given out again.
//
// What the real driver may refuse in a correct program is refused. Any other misuse aborts.
// With STAND_IN_NO_PEER_ACCESS set, the GPUs cannot reach each other. With STAND_IN_NO_FREE_WHILE_MAPPED set,
// freeing memory that another process has mapped aborts: cuda.h leaves that undefined.

#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "kernels.h"

#define REQUIRE(condition) ((condition) ? (void)0 : misuse(__func__, #condition))
#define LOCK std::lock_guard<std::recursive_mutex> guard(lock)
#define STARTED \
    LOCK; \
    REQUIRE(arena)

struct CUctx_st {
    int device, references;
    unsigned long long id;
    CUstream legacy;
};

// It belongs to one life of a context.
struct Owned {
    unsigned long long context;
};

struct CUstream_st : Owned {
    // The legacy stream, unless this one is non-blocking.
    CUstream follows;
    size_t done;
    std::deque<std::function<void()>> work;

    size_t end() const { return done + work.size(); }

    void run_until(size_t mark) {
        for (; done < mark; done++, work.pop_front()) work.front()();
    }

    void add(std::function<void()> step) {
        if (follows) work.push_back([legacy = follows, mark = follows->end()] { legacy->run_until(mark); });
        work.push_back(step);
    }
};

struct CUevent_st : Owned {
    CUstream stream;
    size_t mark;
};

struct CUmod_st : Owned {
    std::string image;
};

struct CUfunc_st : Owned {
    void *code;
    bool is_copy;
};

namespace {

constexpr int DEVICES = 2;
constexpr size_t ARENA = 4ull << 30, PAGE = 4096;

enum Kind { DEVICE, POOL, MANAGED, PINNED, IMPORTED };

struct Allocation {
    Kind kind;
    size_t len;
    int file;
    CUcontext context;
    unsigned long long id;
    int opens;
    bool syncs_memops;
};

struct Exported {
    int process, file, device;
    size_t len;
    ino_t inode;
};

std::recursive_mutex lock;
// The program's addresses. Each GPU's own view of them follows.
CUdeviceptr arena;
auto &allocations = *new std::map<CUdeviceptr, Allocation>;
CUctx_st contexts[DEVICES];
unsigned long long last_id;
thread_local std::vector<CUcontext> stack;

[[noreturn]] void misuse(const char *call, const char *condition) {
    fprintf(stderr, "stand-in driver: in %s, not %s\n", call, condition);
    abort();
}

size_t view(int device) { return (device + 1) * ARENA; }
size_t in_pages(size_t len) { return (len + PAGE - 1) / PAGE * PAGE; }

CUcontext current() {
    REQUIRE(!stack.empty() && stack.back() && stack.back()->id);
    return stack.back();
}

template <class T> T *own(T *object) {
    REQUIRE(object && object->context == current()->id);
    return object;
}

CUstream stream_of(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY ? current()->legacy : own(stream); }

std::pair<const CUdeviceptr, Allocation> *find(CUdeviceptr address) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    --after;
    return address < after->first + after->second.len ? &*after : nullptr;
}

// Where a copy engine finds these bytes.
void *reach(CUdeviceptr address, size_t len) {
    if (address - arena >= ARENA) return (void *)address;
    auto *found = find(address);
    REQUIRE(found && address + len <= found->first + found->second.len);
    return (void *)(address + view(found->second.context->device));
}

void map(CUdeviceptr address, size_t len, int file) {
    int access = file < 0 ? PROT_NONE : PROT_READ | PROT_WRITE;
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    REQUIRE(mmap((void *)address, len, access, flags | MAP_FIXED, file, 0) != MAP_FAILED);
}

CUresult allocate(CUdeviceptr *result, size_t len, Kind kind, int file = -1) {
    CUcontext context = current();
    REQUIRE(len > 0);
    CUdeviceptr address = arena;
    for (auto &[start, other] : allocations) {
        if (address + in_pages(len) < start) break;
        address = start + in_pages(other.len) + PAGE;
    }
    if (address + len > arena + ARENA) return CUDA_ERROR_OUT_OF_MEMORY;
    if (file < 0) REQUIRE((file = memfd_create("stand-in", MFD_CLOEXEC)) >= 0 && !ftruncate(file, in_pages(len)));
    bool is_everywhere = kind == MANAGED || kind == PINNED;
    if (is_everywhere) map(address, len, file);
    for (int device = 0; device < DEVICES; device++)
        if (is_everywhere || device == context->device) map(address + view(device), len, file);
    allocations[*result = address] = {kind, len, file, context, ++last_id, 1};
    return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address) {
    Allocation gone = allocations.at(address);
    gone.context->legacy->run_until(gone.context->legacy->end());
    if (gone.kind == DEVICE && getenv("STAND_IN_NO_FREE_WHILE_MAPPED")) {
        bool is_mapped_elsewhere = flock(gone.file, LOCK_EX | LOCK_NB);
        REQUIRE(!is_mapped_elsewhere);
    }
    for (int copy = 0; copy <= DEVICES; copy++) map(address + copy * ARENA, gone.len, -1);
    close(gone.file);
    allocations.erase(address);
    return CUDA_SUCCESS;
}

Allocation &starting_at(CUdeviceptr address) {
    REQUIRE(allocations.count(address));
    return allocations[address];
}

ino_t inode_of(int file) {
    struct stat status;
    return fstat(file, &status) ? 0 : status.st_ino;
}

}  // namespace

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
    contexts[device].id = 0;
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
    return event->mark = event->stream->end(), CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    STARTED;
    if (own(event)->stream) event->stream->run_until(event->mark);
    return CUDA_SUCCESS;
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
    return release(address);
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
    REQUIRE(which == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && find(address) && find(address)->second.kind == DEVICE);
    return find(address)->second.syncs_memops = *(const unsigned *)value, CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) {
    STARTED;
    REQUIRE(to + len <= from || from + len <= to);
    stream_of(stream)->add([=] { memcpy(reach(to, len), reach(from, len), len); });
    return CUDA_SUCCESS;
}

// From pageable memory it returns once the data is staged, which is before it has arrived.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t len) {
    STARTED;
    current()->legacy->add([=, staged = std::string((char *)from, len)] { memcpy(reach(to, len), &staged[0], len); });
    return find(to)->second.syncs_memops ? cuStreamSynchronize(CU_STREAM_LEGACY) : CUDA_SUCCESS;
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
