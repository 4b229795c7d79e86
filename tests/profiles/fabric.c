/* A libfabric.so.1 that plays another provider over the real tcp provider on loopback, and ends a process that breaks
 * that provider's rules. It serves one endpoint at a time, and the calls that Weft makes. */
#include "play.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/eventfd.h>

#include "providers.h"

/* This option came after the installed headers. */
enum { OPT_MAX_MSG_SIZE = 12, SYNDROME = 77, PAGE = 4096, BATCH = 64 };
/* How far from the program's address of a buffer the stand-in driver of tests/cuda has each GPU's own view of it. */
#define VIEW(gpu) (((uintptr_t)(gpu) + 1) << 32)

static const struct provider *played;
static struct fi_info *real_info;
static uint64_t caps;
static int mr_mode;
static bool is_cache_off, has_wait_object;
static size_t queue_size, expected_peers;
static int bound_regions, open_regions;
static struct { long mappings, registrations, gpu_registrations, vain_waits, thread_polls; } counts;

static struct {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops cq_fid, ep_fid, domain_fid;
    struct fi_ops_cq cq;
    struct fi_ops_ep ep;
    struct fi_ops_msg msg;
    struct fi_ops_rma rma;
    struct fi_ops_atomic atomic;
} real, ours;

/* Puts a copy of an object's table in its place, in which members can then be replaced. */
#define TAKE_OVER(table, pointer) (ours.table = real.table = *(pointer), (pointer) = &ours.table)

/* FI_THREAD_DOMAIN allows one thread at a time. The real provider calls its own queue, so calls may nest. */
static atomic_int threads;
static _Thread_local int depth;

static int enter(const char *call) {
    if (!depth++ && threads++) misuse("two threads are in one domain, one of them in %s", call);
    return 0;
}

static void leave(int *unused) { threads -= !--depth; }

#define ALONE __attribute__((cleanup(leave), unused)) int entered = enter(__func__)

__attribute__((destructor)) static void report(void) {
    if (!played) return;
    fprintf(stderr,
            "played device: rank %s: fabric=%s mappings=%ld registrations=%ld gpu_registrations=%ld vain_waits=%ld "
            "thread_polls=%ld queue_size=%zu expected_peers=%zu universe=%s shared_receives=%s job_key=%s\n",
            knob("PMI_RANK"), played->fabric, counts.mappings, counts.registrations, counts.gpu_registrations,
            counts.vain_waits, counts.thread_polls, queue_size, expected_peers, knob("FI_UNIVERSE_SIZE"),
            knob("FI_OFI_RXM_USE_SRX"), knob("FI_PSM3_UUID"));
}

static bool is_listed(const char *list, const char *name) {
    char all[256], one[64];
    snprintf(all, sizeof all, ",%s,", knob(list));
    snprintf(one, sizeof one, ",%s,", name);
    return strstr(all, one);
}

struct region {
    struct fid_mr face, *real;
    struct fid *domain;
    uintptr_t start, end, shift;
    uint64_t access, key;
    bool is_bound;
};

/* The real provider counts from a region's start. To let peers give addresses, a region starts at the second page. */
static int open_region(struct region *it) {
    uintptr_t start = mr_mode & FI_MR_VIRT_ADDR ? PAGE : it->start;
    int code = real.mr.reg(it->domain, (char *)start + it->shift, it->end - start, it->access, 0, it->key, 0, &it->real,
                           NULL);
    it->face.key = it->key;
    return code;
}

static uint64_t real_place(uint64_t place) { return mr_mode & FI_MR_VIRT_ADDR ? place - PAGE : place; }

static int close_region(struct fid *fid) {
    ALONE;
    struct region *it = (struct region *)fid;
    if (it->real) fi_close(&it->real->fid);
    bound_regions -= it->is_bound;
    open_regions--;
    /* It is never freed, so that a stale descriptor is noticed. */
    it->real = NULL;
    return 0;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags) {
    if (!(mr_mode & FI_MR_ENDPOINT) || endpoint->fclass != FI_CLASS_EP) misuse("a region was bound without need");
    ((struct region *)fid)->is_bound = true;
    bound_regions++;
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument) {
    ALONE;
    if (command != FI_ENABLE || !((struct region *)fid)->is_bound) misuse("a region was enabled before it was bound");
    return open_region((struct region *)fid);
}

static int register_attributes(struct fid *domain, const struct fi_mr_attr *wanted, uint64_t flags, struct fid_mr **out) {
    static struct fi_ops operations = {sizeof operations, close_region, bind_region, control_region};
    static uint64_t last_key;
    ALONE;
    int code = FAULT("mr_reg", FI_ENOMEM);
    if (code) return -code;
    bool is_on_gpu = wanted->iface != FI_HMEM_SYSTEM;
    if (is_on_gpu && (!(caps & FI_HMEM) || wanted->iface != FI_HMEM_CUDA)) misuse("a GPU was not asked for");
    if (wanted->iov_count != 1 || !wanted->mr_iov->iov_len || wanted->offset || flags) misuse("a malformed region");
    if (played->key_size < 8 && wanted->requested_key >> 8 * played->key_size) return -FI_EKEYREJECTED;
    struct region *it = calloc(1, sizeof *it);
    it->face = (struct fid_mr){{FI_CLASS_MR, NULL, &operations}, it, FI_KEY_NOTAVAIL};
    it->domain = domain;
    it->start = (uintptr_t)wanted->mr_iov->iov_base;
    it->end = it->start + wanted->mr_iov->iov_len;
    it->shift = is_on_gpu ? VIEW(wanted->device.cuda) : 0;
    it->access = wanted->access;
    it->key = mr_mode & FI_MR_PROV_KEY ? ++last_key | 1ull << (8 * played->key_size - 2) : wanted->requested_key;
    if (!(mr_mode & FI_MR_ENDPOINT) && (code = open_region(it))) return code;
    counts.registrations++;
    counts.gpu_registrations += is_on_gpu;
    counts.mappings += played->maps_buffers && is_cache_off;
    open_regions++;
    *out = &it->face;
    return 0;
}

static int register_memory(struct fid *domain, const void *start, size_t len, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr **out, void *context) {
    struct fi_mr_attr wanted = {&(struct iovec){(void *)start, len}, 1, access, offset, key};
    return register_attributes(domain, &wanted, flags, out);
}

/* Checks a local buffer against its descriptor, and returns where the real provider finds it. */
static void *local(const void *buffer, size_t len, void *descriptor, uint64_t access) {
    struct region *it = descriptor;
    counts.mappings += played->maps_buffers && is_cache_off;
    if (!it && mr_mode & FI_MR_LOCAL) misuse("a local buffer has no descriptor");
    if (!it) return (void *)buffer;
    if (!it->real) misuse("a descriptor's region is not open");
    if ((uintptr_t)buffer < it->start || (uintptr_t)buffer + len > it->end) misuse("a buffer is outside its region");
    if (!(it->access & access)) misuse("a buffer's region lacks the right for its use");
    return (char *)buffer + it->shift;
}

/* Scribbles on as much of a context as the provider may. */
static void *used(void *context) {
    size_t len = played->mode & FI_CONTEXT2 ? sizeof(struct fi_context2) : sizeof(struct fi_context);
    if (played->mode) memset(context, 0xee, len);
    return context;
}

static void check_length(size_t len, size_t limit, const char *what) {
    if (len > limit) misuse("%s of %zu bytes, where %zu is the most", what, len, limit);
}

static ssize_t receive(struct fid_ep *ep, void *into, size_t len, void *descriptor, fi_addr_t from, void *context) {
    ALONE;
    return real.msg.recv(ep, local(into, len, descriptor, FI_RECV), len, NULL, from, used(context));
}

static ssize_t send_message(struct fid_ep *ep, const void *from, size_t len, void *descriptor, fi_addr_t to,
                            void *context) {
    ALONE;
    check_length(len, played->longest_send ?: played->longest_transfer, "a message");
    if (FAULT("busy", 1)) return -FI_EAGAIN;
    return real.msg.send(ep, local(from, len, descriptor, FI_SEND), len, NULL, to, used(context));
}

static ssize_t inject(struct fid_ep *ep, const void *from, size_t len, fi_addr_t to) {
    ALONE;
    check_length(len, played->inject_size, "an injection");
    return real.msg.inject(ep, from, len, to);
}

static ssize_t read_memory(struct fid_ep *ep, void *into, size_t len, void *descriptor, fi_addr_t peer, uint64_t place,
                           uint64_t key, void *context) {
    ALONE;
    check_length(len, played->longest_transfer, "a read");
    into = local(into, len, descriptor, FI_READ);
    return real.rma.read(ep, into, len, NULL, peer, real_place(place), key, used(context));
}

static ssize_t write_memory(struct fid_ep *ep, const struct fi_msg_rma *given, uint64_t flags) {
    ALONE;
    size_t len = given->msg_iov->iov_len;
    check_length(len, played->longest_transfer, "a write");
    struct iovec from = {local(given->msg_iov->iov_base, len, *given->desc, FI_WRITE), len};
    struct fi_rma_iov to = {real_place(given->rma_iov->addr), len, given->rma_iov->key};
    struct fi_msg_rma request = {&from, &(void *){NULL}, 1, given->addr, &to, 1, used(given->context)};
    return real.rma.writemsg(ep, &request, flags);
}

static ssize_t fetch_atomic(struct fid_ep *ep, const void *operand, size_t count, void *descriptor, void *old,
                            void *old_descriptor, fi_addr_t peer, uint64_t place, uint64_t key, enum fi_datatype type,
                            enum fi_op operation, void *context) {
    ALONE;
    if (!(caps & FI_ATOMIC)) misuse("atomics were not asked for");
    return real.atomic.readwrite(ep, local(operand, 8, descriptor, FI_WRITE), count, NULL,
                                 local(old, 8, old_descriptor, FI_READ), NULL, peer, real_place(place), key, type,
                                 operation, used(context));
}

static ssize_t compare_atomic(struct fid_ep *ep, const void *operand, size_t count, void *descriptor,
                              const void *expected, void *expected_descriptor, void *old, void *old_descriptor,
                              fi_addr_t peer, uint64_t place, uint64_t key, enum fi_datatype type, enum fi_op operation,
                              void *context) {
    ALONE;
    if (!(caps & FI_ATOMIC)) misuse("atomics were not asked for");
    return real.atomic.compwrite(ep, local(operand, 8, descriptor, FI_WRITE), count, NULL,
                                 local(expected, 8, expected_descriptor, FI_WRITE), NULL,
                                 local(old, 8, old_descriptor, FI_READ), NULL, peer, real_place(place), key, type,
                                 operation, used(context));
}

static int get_option(struct fid *ep, int level, int name, void *value, size_t *len) {
    if (name != OPT_MAX_MSG_SIZE || !played->longest_send) return real.ep.getopt(ep, level, name, value, len);
    *(size_t *)value = played->longest_send;
    return 0;
}

static int set_option(struct fid *ep, int level, int name, const void *value, size_t len) {
    if (name != FI_OPT_FI_HMEM_P2P) return real.ep.setopt(ep, level, name, value, len);
    return *knob("PLAY_NO_PEER_TO_PEER") ? -FI_EOPNOTSUPP : 0;
}

static int close_endpoint(struct fid *ep) {
    if (bound_regions) misuse("an endpoint was closed before the regions that are bound to it");
    return real.ep_fid.close(ep);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context) {
    int code = -FAULT("endpoint", FI_EBUSY) ?: real.domain.endpoint(domain, real_info, out, context);
    if (code) return code;
    TAKE_OVER(ep_fid, (*out)->fid.ops)->close = close_endpoint;
    TAKE_OVER(ep, (*out)->ops)->getopt = get_option;
    ours.ep.setopt = set_option;
    TAKE_OVER(msg, (*out)->msg)->recv = receive;
    ours.msg.send = send_message;
    ours.msg.inject = inject;
    TAKE_OVER(rma, (*out)->rma)->read = read_memory;
    ours.rma.writemsg = write_memory;
    TAKE_OVER(atomic, (*out)->atomic)->readwrite = fetch_atomic;
    ours.atomic.compwrite = compare_atomic;
    return 0;
}

/* The completions that have been turned into failures, and wait to be read. */
static struct fi_cq_err_entry failures[BATCH];
static int failure_count;

static ssize_t read_queue(struct fid_cq *queue, void *into, size_t room) {
    ALONE;
    if (depth > 1) return real.cq.read(queue, into, room);
    counts.thread_polls += gettid() != getpid();
    if (failure_count) return -FI_EAVAIL;
    int code = FAULT("cq_read", FI_EOVERRUN);
    struct fi_cq_msg_entry found[BATCH], *entries = into;
    ssize_t count = code ? -code : real.cq.read(queue, found, room < BATCH ? room : BATCH), kept = 0;
    for (ssize_t nth = 0; nth < count; nth++) {
        struct fi_cq_msg_entry it = found[played->is_unordered ? count - 1 - nth : nth];
        if (it.flags & FI_RECV && FAULT("garble", 1)) it.len = 0;
        code = it.flags & FI_RECV ? FAULT("receive", FI_EIO) : FAULT("completion", FI_EIO);
        if (!code) entries[kept++] = it;
        else failures[failure_count++] = (struct fi_cq_err_entry){it.op_context, .err = code, .prov_errno = SYNDROME};
    }
    return count <= 0 ? count : kept ?: -FI_EAVAIL;
}

static ssize_t read_failure(struct fid_cq *queue, struct fi_cq_err_entry *into, uint64_t flags) {
    ALONE;
    if (!failure_count) return real.cq.readerr(queue, into, flags);
    *into = failures[--failure_count];
    return 1;
}

static const char *describe_failure(struct fid_cq *queue, int number, const void *data, char *into, size_t room) {
    if (number != SYNDROME) return real.cq.strerror(queue, number, data, into, room);
    snprintf(into, room, "the played adapter's syndrome");
    return into;
}

static int control_queue(struct fid *queue, int command, void *argument) {
    if (command != FI_GETWAIT || played->descriptor != NEVER_WAKES) return real.cq_fid.control(queue, command, argument);
    *(int *)argument = eventfd(0, EFD_CLOEXEC);
    return 0;
}

static int try_wait(struct fid_fabric *fabric, struct fid **queues, int count) {
    ALONE;
    if (!has_wait_object) misuse("fi_trywait on a queue with nothing to wait on");
    if (failure_count) return -FI_EAGAIN;
    if (played->descriptor != NEVER_WAKES) return real.fabric.trywait(fabric, queues, count);
    counts.vain_waits++;
    return 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *wanted, struct fid_cq **out, void *context) {
    has_wait_object = wanted->wait_obj != FI_WAIT_NONE;
    queue_size = wanted->size;
    if (has_wait_object && played->descriptor == REFUSED) return -FI_ENOSYS;
    int code = real.domain.cq_open(domain, wanted, out, context);
    if (code) return code;
    TAKE_OVER(cq_fid, (*out)->fid.ops)->control = control_queue;
    TAKE_OVER(cq, (*out)->ops)->read = read_queue;
    ours.cq.readerr = read_failure;
    ours.cq.strerror = describe_failure;
    return 0;
}

static int open_addresses(struct fid_domain *domain, struct fi_av_attr *wanted, struct fid_av **out, void *context) {
    expected_peers = wanted->count;
    return real.domain.av_open(domain, wanted, out, context);
}

static int close_domain(struct fid *domain) {
    if (open_regions) misuse("a domain was closed before its regions");
    return real.domain_fid.close(domain);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context) {
    if (is_listed("PLAY_BROKEN", info->domain_attr->name)) return -FI_ENODEV;
    int code = real.fabric.domain(fabric, real_info, out, context);
    if (code) return code;
    caps = info->caps;
    mr_mode = info->domain_attr->mr_mode;
    TAKE_OVER(domain_fid, (*out)->fid.ops)->close = close_domain;
    TAKE_OVER(domain, (*out)->ops)->cq_open = open_queue;
    ours.domain.av_open = open_addresses;
    ours.domain.endpoint = open_endpoint;
    TAKE_OVER(mr, (*out)->mr)->reg = register_memory;
    ours.mr.regattr = register_attributes;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *wanted, struct fid_fabric **out, void *context) {
    for (played = PROVIDERS; strcmp(played->fabric, wanted->name); played++) {}
    int code = REAL(fi_fabric)(real_info->fabric_attr, out, context);
    if (code) return code;
    TAKE_OVER(fabric, (*out)->ops)->domain = open_domain;
    ours.fabric.trywait = try_wait;
    return 0;
}

static int find_real_provider(uint32_t version) {
    /* prov/util/src/util_mem_monitor.c reads this once. */
    is_cache_off = !strcmp(knob("FI_MR_CACHE_MAX_COUNT"), "0");
    struct fi_info *hints = fi_dupinfo(NULL);
    hints->caps = TRANSFERS | FI_ATOMIC;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->name = strdup("lo");
    hints->fabric_attr->prov_name = strdup("tcp;ofi_rxm");
    return REAL(fi_getinfo)(version, NULL, NULL, 0, hints, &real_info);
}

static struct fi_info *offer(const struct provider *it, int number, const struct fi_info *hints) {
    int modes = it->mr_mode & ~(hints->caps & FI_HMEM ? 0 : FI_MR_HMEM);
    if (it->may_skip_local) modes &= hints->domain_attr->mr_mode | ~FI_MR_LOCAL;
    const char *named = hints->fabric_attr->prov_name;
    if ((*it->profile && !is_listed("PLAY_PROFILE", it->profile)) || (named && strncmp(named, it->name, strlen(named))) ||
        hints->caps & ~it->caps || it->mode & ~hints->mode || modes & ~hints->domain_attr->mr_mode) {
        return NULL;
    }
    struct fi_info *info = fi_dupinfo(real_info);
    info->caps = hints->caps;
    info->mode = it->mode;
    info->fabric_attr->prov_name = strdup(it->name);
    info->fabric_attr->name = strdup(it->fabric);
    if (asprintf(&info->domain_attr->name, it->domains, number) < 0) abort();
    info->domain_attr->mr_mode = modes;
    info->domain_attr->mr_key_size = it->key_size;
    info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    info->tx_attr->inject_size = it->inject_size;
    info->rx_attr->size = it->receives;
    info->ep_attr->max_msg_size = it->longest_transfer;
    return info;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **out) {
    *out = NULL;
    if (!real_info && find_real_provider(version)) misuse("the real library has no tcp provider on lo");
    struct fi_info **last = out;
    for (const struct provider *it = PROVIDERS; it < PROVIDERS + COUNT(PROVIDERS); it++) {
        for (int number = 0; number < it->domain_count; number++) {
            if ((*last = offer(it, number, hints))) last = &(*last)->next;
        }
    }
    return *out ? 0 : -FI_ENODATA;
}

struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo)(info); }
const char *fi_strerror(int code) { return REAL(fi_strerror)(code); }
uint32_t fi_version(void) { return REAL(fi_version)(); }
