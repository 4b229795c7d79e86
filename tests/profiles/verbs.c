/* A libibverbs.so.1 that imposes an adapter's limits and faults on the real library. What is not defined here comes
 * from that, which this one is linked to. */
#include "play.h"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#undef ibv_query_port
#undef ibv_reg_mr

/* A limit of zero leaves the emulated device's own. */
struct profile {
    const char *name;
    int vendor, max_qp, max_qp_wr, max_cqe, max_mr, max_srq, max_srq_wr, max_rd_atom;
    /* Whether send queues are sized as mlx5 sizes them. */
    bool has_mlx5_queues;
};

static const struct profile PROFILES[] = {
    {.name = ""},
    /* The kernel's drivers/infiniband/hw/mlx5/main.c derives each limit from the firmware. The numbers are those of
     * ConnectX adapters in `ibv_devinfo -v`, from libfabric's issue 8256 and UCX's issue 10317. */
    {.name = "mlx5", .vendor = 0x02c9, .max_qp = 1 << 17, .max_qp_wr = 1 << 15, .max_cqe = (1 << 22) - 1,
     .max_mr = 1 << 24, .max_srq = 1 << 23, .max_srq_wr = (1 << 15) - 1, .max_rd_atom = 16, .has_mlx5_queues = true},
};

static struct profile profile;

/* What one device has handed out, to all the processes that share PLAY_HOST. */
static struct usage {
    atomic_int pairs, regions;
} own_usage[256], *usage = own_usage;

static struct {
    atomic_int pairs, most_pairs, created_pairs, regions, relaxed, relaxed_writable, fork_inits, opened;
} counts;

static struct ibv_context_ops real_ops[256];
/* Each device's descriptor for events, and the one that stands in for it if events are played. */
static int real_events[256], played_events[256];
static uint16_t partitions[128];
static int partition_count;
/* The numbers of this process's datagram queue pairs. */
static _Atomic uint32_t datagram_pairs[64];
static atomic_int datagram_pair_count;
static struct ibv_async_event played_event;

__attribute__((constructor)) static void start(void) {
    size_t index = 0;
    while (strcmp(PROFILES[index].name, knob("PLAY_PROFILE"))) {
        if (++index == COUNT(PROFILES)) misuse("there is no profile %s", knob("PLAY_PROFILE"));
    }
    profile = PROFILES[index];
    profile.max_qp = number_knob("PLAY_MAX_QP", profile.max_qp);
    profile.max_qp_wr = number_knob("PLAY_MAX_QP_WR", profile.max_qp_wr);
    profile.max_cqe = number_knob("PLAY_MAX_CQE", profile.max_cqe);
    profile.max_mr = number_knob("PLAY_MAX_MR", profile.max_mr);
    profile.max_srq_wr = number_knob("PLAY_MAX_SRQ_WR", profile.max_srq_wr);
    for (char *at = (char *)knob("PLAY_PKEYS"); *at && partition_count < 128; at += *at == ',') {
        partitions[partition_count++] = strtol(at, &at, 16);
    }
    if (*knob("PLAY_HOST")) {
        int file = open(knob("PLAY_HOST"), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (file < 0 || ftruncate(file, sizeof own_usage)) misuse("cannot open PLAY_HOST: %m");
        usage = mmap(NULL, sizeof own_usage, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (usage == MAP_FAILED) misuse("cannot map PLAY_HOST: %m");
        close(file);
    }
}

__attribute__((destructor)) static void report(void) {
    if (!counts.opened) return;
    fprintf(stderr,
            "played device: rank %s: created_pairs=%d most_pairs=%d regions=%d relaxed=%d relaxed_writable=%d "
            "fork_inits=%d\n",
            knob("PMI_RANK"), counts.created_pairs, counts.most_pairs, counts.regions, counts.relaxed,
            counts.relaxed_writable, counts.fork_inits);
}

static int index_of(struct ibv_context *context) {
    return ibv_get_device_index(context->device) & 255;
}

/* Creates a queue, for which the kernel wants to be shown the real descriptor for events. */
#define CREATE(context, call) \
    ({ \
        int index = index_of(context); \
        if (played_events[index]) (context)->async_fd = real_events[index]; \
        __auto_type created = call; \
        if (played_events[index]) (context)->async_fd = played_events[index]; \
        created; \
    })

static void *refuse(int code) {
    errno = code;
    return NULL;
}

static bool exceeds(long wanted, int limit) {
    return limit && wanted > limit;
}

/* Takes one of a device's objects, unless all are taken. */
static bool take(atomic_int *taken, int limit) {
    if (!exceeds(++*taken, limit)) return true;
    --*taken;
    return false;
}

static bool is_datagram(uint32_t pair) {
    for (size_t at = 0; at < COUNT(datagram_pairs); at++) {
        if (datagram_pairs[at] == pair) return true;
    }
    return false;
}

static int poll_cq(struct ibv_cq *queue, int room, struct ibv_wc *entries) {
    int code = FAULT("poll_cq", EIO);
    if (code) return -code;
    int count = real_ops[index_of(queue->context)].poll_cq(queue, room, entries);
    for (struct ibv_wc *it = entries; it < entries + count; it++) {
        if (it->status == IBV_WC_SUCCESS && !(it->opcode & IBV_WC_RECV)) {
            it->status = is_datagram(it->qp_num) ? FAULT("datagram", IBV_WC_LOC_PROT_ERR)
                                                 : FAULT("completion", IBV_WC_LOC_PROT_ERR);
        } else if (it->status == IBV_WC_SUCCESS && !is_datagram(it->qp_num)) {
            it->status = FAULT("receive", IBV_WC_LOC_PROT_ERR);
        }
        if (it->status == IBV_WC_SUCCESS) continue;
        /* rdma-core's providers/mlx5/cq.c passes on the adapter's syndrome. By ibv_poll_cq(3) only wr_id, status,
         * qp_num and vendor_err mean anything in a failed completion. */
        *it = (struct ibv_wc){.wr_id = it->wr_id, .status = it->status, .qp_num = it->qp_num, .opcode = 0x55,
                              .byte_len = -1, .vendor_err = number_knob("PLAY_VENDOR_ERR", it->vendor_err)};
    }
    return count;
}

static void raise_event(struct ibv_qp *pair, int type) {
    played_event.event_type = type;
    if (type == IBV_EVENT_CQ_ERR) played_event.element.cq = pair->send_cq;
    else if (type == IBV_EVENT_SRQ_ERR || type == IBV_EVENT_SRQ_LIMIT_REACHED) played_event.element.srq = pair->srq;
    else if (type <= IBV_EVENT_PATH_MIG_ERR || type == IBV_EVENT_QP_LAST_WQE_REACHED) played_event.element.qp = pair;
    else played_event.element.port_num = 1;
    eventfd_write(played_events[index_of(pair->context)], 1);
}

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
    if (pair->qp_type == IBV_QPT_RC) {
        if (FAULT("event", 1)) raise_event(pair, number_knob("PLAY_EVENT", IBV_EVENT_DEVICE_FATAL));
        int code = FAULT("post_send", ENOMEM);
        if (code) return *refused = request, code;
    } else if (FAULT("lose_datagram", 1)) {
        /* No queue pair has the last number but one, so the datagram completes and never arrives. */
        struct ibv_send_wr lost = *request;
        lost.wr.ud.remote_qpn = 0xfffffe;
        return real_ops[index_of(pair->context)].post_send(pair, &lost, refused);
    }
    return real_ops[index_of(pair->context)].post_send(pair, request, refused);
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    int code = FAULT("open_device", ENODEV);
    struct ibv_context *context = code ? refuse(code) : REAL(ibv_open_device)(device);
    if (!context) return NULL;
    counts.opened++;
    real_ops[index_of(context)] = context->ops;
    context->ops.poll_cq = poll_cq;
    context->ops.post_send = post_send;
    if (entry("PLAY_FAIL", "event")) {
        real_events[index_of(context)] = context->async_fd;
        context->async_fd = played_events[index_of(context)] = eventfd(0, EFD_CLOEXEC);
    }
    return context;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    if (!entry("PLAY_FAIL", "event")) return REAL(ibv_get_async_event)(context, event);
    if (eventfd_read(played_events[index_of(context)], &(eventfd_t){0})) return -1;
    *event = played_event;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event) {
    if (!entry("PLAY_FAIL", "event")) REAL(ibv_ack_async_event)(event);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
    int code = REAL(ibv_query_device)(context, limits);
    limits->vendor_id = profile.vendor ?: limits->vendor_id;
    limits->max_qp = profile.max_qp ?: limits->max_qp;
    limits->max_qp_wr = profile.max_qp_wr ?: limits->max_qp_wr;
    limits->max_cqe = profile.max_cqe ?: limits->max_cqe;
    limits->max_mr = profile.max_mr ?: limits->max_mr;
    limits->max_srq = number_knob("PLAY_MAX_SRQ", profile.max_srq ?: limits->max_srq);
    limits->max_srq_wr = profile.max_srq_wr ?: limits->max_srq_wr;
    limits->max_qp_rd_atom = profile.max_rd_atom ?: limits->max_qp_rd_atom;
    limits->max_qp_init_rd_atom = profile.max_rd_atom ?: limits->max_qp_init_rd_atom;
    limits->max_pkeys = partition_count ?: limits->max_pkeys;
    return code;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *state) {
    int code = REAL(ibv_query_port)(context, port, state);
    if (partition_count) ((struct ibv_port_attr *)state)->pkey_tbl_len = partition_count;
    return code;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room, uint32_t flags,
                             size_t entry_size) {
    int code = FAULT("query_gid_table", EIO);
    return code ? -code : REAL(_ibv_query_gid_table)(context, entries, room, flags, entry_size);
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    if (!partition_count) return REAL(ibv_query_pkey)(context, port, index, key);
    if (index < 0 || index >= partition_count) return errno = ENOENT, -1;
    *key = htobe16(partitions[index]);
    return 0;
}

int ibv_fork_init(void) {
    counts.fork_inits++;
    /* rdma-core's libibverbs/memory.c refuses once memory has been registered. */
    if (*knob("PLAY_FORK_DISABLED") && counts.regions) return EINVAL;
    return FAULT("fork_init", ENOMEM) ?: REAL(ibv_fork_init)();
}

#ifndef WITHOUT_ibv_is_fork_initialized
enum ibv_fork_status ibv_is_fork_initialized(void) {
    if (!*knob("PLAY_FORK_DISABLED")) return IBV_FORK_UNNEEDED;
    return counts.fork_inits && !entry("PLAY_FAIL", "fork_init") ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}
#endif

#ifndef WITHOUT_ibv_query_qp_data_in_order
/* mlx5 says yes only of a queue pair that is ready to send (rdma-core's providers/mlx5/verbs.c). Soft-RoCE copies a
 * packet in any order, so no profile says yes by itself. */
int ibv_query_qp_data_in_order(struct ibv_qp *pair, enum ibv_wr_opcode operation, uint32_t flags) {
    return *knob("PLAY_DATA_IN_ORDER") && pair->state == IBV_QPS_RTS;
}
#endif

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t len, uint64_t address, unsigned access) {
    atomic_int *regions = &usage[index_of(domain->context)].regions;
    int code = FAULT("reg_mr", ENOMEM);
    if (code || !take(regions, profile.max_mr)) return refuse(code ?: ENOMEM);
    struct ibv_mr *region = REAL(ibv_reg_mr_iova2)(domain, start, len, address, access);
    if (!region) {
        --*regions;
        return NULL;
    }
    counts.regions++;
    if (access & IBV_ACCESS_RELAXED_ORDERING) {
        counts.relaxed++;
        counts.relaxed_writable += !!(access & IBV_ACCESS_REMOTE_WRITE);
    }
    return region;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t len, int access) {
    return ibv_reg_mr_iova2(domain, start, len, (uintptr_t)start, access);
}

int ibv_dereg_mr(struct ibv_mr *region) {
    usage[index_of(region->context)].regions--;
    return REAL(ibv_dereg_mr)(region);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *own, struct ibv_comp_channel *channel,
                             int vector) {
    int code = FAULT("create_cq", ENOMEM);
    if (code || exceeds(entries, profile.max_cqe)) return refuse(code ?: EINVAL);
    struct ibv_device_attr real;
    REAL(ibv_query_device)(context, &real);
    if (profile.max_cqe && entries > real.max_cqe) entries = real.max_cqe;
    return CREATE(context, REAL(ibv_create_cq)(context, entries, own, channel, vector));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *shape) {
    int code = number_knob("PLAY_MAX_SRQ", 1) ? FAULT("create_srq", ENOMEM) : EOPNOTSUPP;
    if (code || exceeds(shape->attr.max_wr, profile.max_srq_wr)) return refuse(code ?: EINVAL);
    return CREATE(domain->context, REAL(ibv_create_srq)(domain, shape));
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *path) {
    int code = FAULT("create_ah", ETIMEDOUT);
    return code ? refuse(code) : REAL(ibv_create_ah)(domain, path);
}

/* By mlx5_calc_send_wqe and mlx5_calc_sq_size in rdma-core's providers/mlx5/verbs.c, a request has a header, and its
 * inline data another of 4 bytes. It fills blocks of 64 bytes, and max_qp_wr limits the blocks and not the requests.
 * The kernel's driver counts on 512 bytes for a request. */
static bool fits_mlx5(const struct ibv_qp_init_attr *shape) {
    long header = shape->qp_type == IBV_QPT_UD ? 64 : 192;
    long inlined = (shape->cap.max_inline_data + 4 + 15) / 16 * 16, listed = 16 * shape->cap.max_send_sge;
    long request = header + (inlined > listed ? inlined : listed);
    return request <= 512 && shape->cap.max_send_wr * ((request + 63) / 64) <= profile.max_qp_wr;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *shape) {
    if (exceeds(shape->cap.max_send_wr, profile.max_qp_wr) || exceeds(shape->cap.max_recv_wr, profile.max_qp_wr) ||
        (profile.has_mlx5_queues && !fits_mlx5(shape))) {
        return refuse(EINVAL);
    }
    atomic_int *pairs = &usage[index_of(domain->context)].pairs;
    int code = shape->qp_type == IBV_QPT_RC ? FAULT("create_qp", ENOMEM) : FAULT("create_datagram_qp", ENOMEM);
    if (code || !take(pairs, profile.max_qp)) return refuse(code ?: ENOMEM);
    struct ibv_qp *pair = CREATE(domain->context, REAL(ibv_create_qp)(domain, shape));
    if (!pair) {
        --*pairs;
        return NULL;
    }
    if (shape->qp_type == IBV_QPT_UD) datagram_pairs[datagram_pair_count++ % COUNT(datagram_pairs)] = pair->qp_num;
    counts.created_pairs++;
    int held = ++counts.pairs;
    if (held > counts.most_pairs) counts.most_pairs = held;
    return pair;
}

int ibv_destroy_qp(struct ibv_qp *pair) {
    atomic_int *pairs = &usage[index_of(pair->context)].pairs;
    int code = REAL(ibv_destroy_qp)(pair);
    if (code) return code;
    --*pairs;
    counts.pairs--;
    return 0;
}

int ibv_modify_qp(struct ibv_qp *pair, struct ibv_qp_attr *given, int mask) {
    struct ibv_qp_attr values = *given;
    if (mask & IBV_QP_PKEY_INDEX && partition_count) {
        if (values.pkey_index >= partition_count) return errno = EINVAL;
        /* Two limited members cannot talk, which a real fabric shows only by dropping their packets. */
        bool is_right = *knob("PLAY_PKEY_INDEX") ? values.pkey_index == number_knob("PLAY_PKEY_INDEX", 0)
                                                 : partitions[values.pkey_index] > 0x8000;
        if (!is_right) misuse("a queue pair was given the partition key %#x", partitions[values.pkey_index]);
        values.pkey_index = 0;
    }
    if ((mask & IBV_QP_MAX_QP_RD_ATOMIC && exceeds(values.max_rd_atomic, profile.max_rd_atom)) ||
        (mask & IBV_QP_MAX_DEST_RD_ATOMIC && exceeds(values.max_dest_rd_atomic, profile.max_rd_atom))) {
        return errno = EINVAL;
    }
    if (mask & IBV_QP_PATH_MTU && exceeds(128 << values.path_mtu, number_knob("PLAY_PATH_MTU", 0))) {
        misuse("a path's MTU of %d is more than its narrowest hop carries", 128 << values.path_mtu);
    }
    /* The kernel resolves a RoCE neighbour in the step that names the path. */
    int code = mask & IBV_QP_AV ? FAULT("modify_qp", ETIMEDOUT) : 0;
    return code ? (errno = code) : REAL(ibv_modify_qp)(pair, &values, mask);
}
