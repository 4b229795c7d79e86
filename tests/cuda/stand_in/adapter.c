/* Preloaded, it lets Soft-RoCE register the stand-in driver's dma-bufs, as an adapter with GPUDirect RDMA does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct ibv_mr *register_dma_buf(struct ibv_pd *domain, uint64_t offset, size_t len, uint64_t address, int file,
                                       int access) {
    void *pages = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, file, lseek(file, 0, SEEK_CUR) + offset);
    if (pages == MAP_FAILED) return NULL;
    struct ibv_mr *region = ibv_reg_mr_iova2(domain, pages, len, address, access);
    /* The device keeps them pinned. */
    munmap(pages, len);
    return region;
}

void *dlsym(void *library, const char *name) {
    __typeof__(dlsym) *real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    __typeof__(ibv_reg_dmabuf_mr) *ours = register_dma_buf;
    return strcmp(name, "ibv_reg_dmabuf_mr") ? real(library, name) : ours;
}
