// The stand-in driver's contexts, streams and memory. driver.cpp has its calls.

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

#define REQUIRE(condition) ((condition) ? (void)0 : misuse(__func__, #condition))
#define LOCK std::lock_guard<std::recursive_mutex> guard(lock)
#define STARTED \
    LOCK; \
    REQUIRE(arena)

struct CUctx_st {
    int device, references;
    unsigned long long id;
    CUstream legacy;
    std::map<pid_t, CUstream> per_thread;
    unsigned flags;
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

    void wait() const {
        if (stream) stream->run_until(mark);
    }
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
    // Follows the last synchronous copy to it.
    CUevent_st copied;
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
// The files of freed allocations that were mapped elsewhere.
auto &lingering = *new std::vector<int>;
auto *contexts = new CUctx_st[DEVICES]{};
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

bool is_mapped_elsewhere(int file) { return flock(file, LOCK_EX | LOCK_NB); }

CUresult release(CUdeviceptr address, bool must_be_unmapped = getenv("STAND_IN_NO_FREE_WHILE_MAPPED")) {
    Allocation gone = allocations.at(address);
    gone.context->legacy->run_until(gone.context->legacy->end());
    gone.copied.wait();
    if (gone.kind == DEVICE && is_mapped_elsewhere(gone.file)) {
        REQUIRE(!must_be_unmapped);
        lingering.push_back(fcntl(gone.file, F_DUPFD_CLOEXEC, 0));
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

// From pageable memory it returns once the data is staged, which is before it has arrived.
CUresult copy_to_device(CUdeviceptr to, const void *from, size_t len, CUstream stream) {
    stream->add([=, staged = std::string((char *)from, len)] { memcpy(reach(to, len), &staged[0], len); });
    Allocation &target = find(to)->second;
    target.copied = {{stream->context}, stream, stream->end()};
    if (target.syncs_memops || current()->flags & CU_CTX_SYNC_MEMOPS) target.copied.wait();
    return CUDA_SUCCESS;
}

}  // namespace
