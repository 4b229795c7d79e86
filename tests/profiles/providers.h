/* The providers that fabric.c plays, in the order in which libfabric offers them. Paths are in libfabric 2.6. */

enum descriptor { WAKES, NEVER_WAKES, REFUSED };

struct provider {
    /* PLAY_PROFILE names it by `profile`. Each `domains` is a pattern, for the numbers below `domain_count`. */
    const char *profile, *name, *fabric, *domains;
    int domain_count;
    uint64_t caps, mode;
    int mr_mode;
    size_t key_size, inject_size, longest_transfer, longest_send, receives;
    enum descriptor descriptor;
    /* Whether it takes FI_MR_LOCAL only from a caller that offers it. */
    bool may_skip_local;
    /* Whether it maps every local buffer itself, through libfabric's cache. */
    bool maps_buffers;
    bool is_unordered;
};

#define TRANSFERS (FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define BASIC (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

static const struct provider PROVIDERS[] = {
    /* prov/efa/src/efa_prov.c offers this first. Its modes and keys are in efa_prov_info.c, which also gives the
     * longest read as max_msg_size. By man/fi_efa.7.md it has no atomics, keeps no order and sends about 8 KiB. */
    {"efa-direct", "efa", "efa-direct", "efa_%d-rdm", 2, TRANSFERS | FI_HMEM, FI_CONTEXT2,
     BASIC | FI_MR_LOCAL | FI_MR_HMEM, .key_size = 4, .inject_size = 32, .longest_transfer = 1 << 30,
     .longest_send = 8 << 10, .receives = 1024, .is_unordered = true},
    /* The same files. efa_user_info.c keeps FI_MR_LOCAL if it is offered, and rdm/efa_rdm_cq.c refuses FI_WAIT_FD
     * while shared memory is on. */
    {"efa", "efa", "efa", "efa_%d-rdm", 2, TRANSFERS | FI_ATOMIC | FI_HMEM, 0, BASIC | FI_MR_LOCAL | FI_MR_HMEM,
     .key_size = 4, .inject_size = 4096, .longest_transfer = SIZE_MAX, .receives = 1024, .descriptor = REFUSED,
     .may_skip_local = true, .is_unordered = true},
    /* prov/cxi/src/cxip_info.c has the modes, prov/cxi/include/cxip.h the sizes, and cxip_map in
     * prov/cxi/src/cxip_iomm.c the mapping. The length of an injection comes from a header of the adapter's, so this
     * one is a guess. */
    {"cxi", "cxi", "cxi", "cxi%d", 4, TRANSFERS | FI_ATOMIC | FI_HMEM, 0,
     FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT, .key_size = 8, .inject_size = 192,
     .longest_transfer = UINT32_MAX, .receives = 1024, .maps_buffers = true},
    /* prov/psm3/src/psmx3_attr.c has the modes and sizes. psmx3_wait.c gives a descriptor to which no device's is
     * ever added, and lets the caller sleep on it. */
    {"psm3", "psm3", "psm3", "irdma%d", 1, TRANSFERS | FI_ATOMIC, FI_CONTEXT, 0, .key_size = 8, .inject_size = 64,
     .longest_transfer = UINT32_MAX & ~0xfff, .receives = SIZE_MAX, .descriptor = NEVER_WAKES},
    /* The real provider, which is always offered. */
    {"", "tcp;ofi_rxm", "127.0.0.1/32", "lo", 1, TRANSFERS | FI_ATOMIC, 0, 0, .key_size = 8, .inject_size = 16 << 10,
     .longest_transfer = SIZE_MAX, .receives = 1024},
};
