//! The table of settings.

use crate::{Kind, Setting, transports};

macro_rules! settings {
    ($($name:ident: $kind:expr, $default:literal, $help:literal;)*) => {
        $(#[doc = $help]
        pub static $name: Setting =
            Setting { name: concat!("WEFT_", stringify!($name)), kind: $kind, default: $default, help: $help };)*
        pub static ALL: &[&Setting] = &[$(&$name),*];
    };
}

/// The settings that `mpiexec` has read before any rank starts.
pub static OF_LAUNCHER: &[&Setting] = &[
    &PROGRAM_MPI,
    &BIND,
    &GRACE_SECONDS,
    &HOST_TIMEOUT_SECONDS,
    &SSH,
    &SRUN,
    &TREE_WIDTH,
    &CHECKPOINT_DIR,
    &CHECKPOINT_SECONDS,
    &CRIU,
];

/// The settings by which a rank predicts what its peers do. They are compared when the job starts.
pub static SAME_ON_ALL_RANKS: &[&Setting] = &[
    &TRANSPORTS,
    &UNEXPECTED_LIMIT,
    &ALGORITHMS,
    &SHM_STEP_BYTES,
    &NETWORK_STEP_BYTES,
    &REDUCE_BY_RING_FROM,
    &BCAST_BY_SCATTER_FROM,
    &VERBS_RDMA_CM,
    &VERBS_EAGER_LIMIT,
    &OFI_PROVIDER,
    &OFI_EAGER_LIMIT,
];

settings! {
    TRANSPORTS: Kind::List(transports::NAMES), "",
        "The only transports that the job may use. One that cannot start is an error.";
    REPORT: Kind::List(&["transports"]), "",
        "With `transports`, each rank says at its end which transports carried its traffic.";
    PROGRAM_MPI: Kind::Choice(&["loaded", "own"]), "loaded",
        "Which MPI runs a program that was linked to another: the variant whose `mpiexec` starts it, or its own.";
    SECOND_MPI: Kind::Choice(&["refuse", "allow"]), "refuse",
        "What to do when another MPI library is loaded too. Allow it for a layer that translates between ABIs.";
    SPIN_MICROSECONDS: Kind::Number(0, u64::MAX), "2000",
        "How long a waiting rank keeps polling before it sleeps.";
    PROGRESS_THREAD: Kind::Choice(&["on", "off"]), "off",
        "Whether a thread in each rank advances messages and nonblocking collectives while the program computes.";
    UNEXPECTED_LIMIT: Kind::Number(0, u64::MAX), "128m",
        "Bytes that a rank holds for messages not yet received. Half is shared evenly among the ranks, and \
         the rest goes to those that send. Without credit, a sender keeps its data until the receive is posted.";
    SHM_EAGER_LIMIT: Kind::Number(0, u64::MAX), "32k",
        "The largest message, in bytes, that shared memory carries before its receive is posted.";
    SHM_PIECE_SIZE: Kind::Number(1024, u64::MAX), "32k",
        "The size, in bytes, of the fragments in which a longer message is copied through shared memory.";
    SHM_SINGLE_COPY_FROM: Kind::Number(0, u64::MAX), "",
        "The smallest message, in bytes, that is read straight from the sending process. By default each rank times \
         that against copying in fragments, and uses the fastest method.";
    SHM_MAPPED_FROM: Kind::Number(0, u64::MAX), "64k",
        "The smallest block, in bytes, that `MPI_Alloc_mem` places where the host's other ranks can map it.";
    SHM_FETCH_AHEAD: Kind::Choice(&["auto", "on", "off"]), "auto",
        "Whether a rank fetches a neighbour's cache lines before it needs them. With `auto`, where the last cache is \
         larger than 96 MiB.";
    ALGORITHMS: Kind::Text, "",
        "Collective algorithms, such as `bcast_segmented,allreduce_halving`, to use wherever they apply; the same on \
         all ranks. A wrong name lists the right ones.";
    SHM_STEP_BYTES: Kind::Number(64, 1 << 24), "4k",
        "For the choice of collective algorithms: the bytes that cross a host in the time of a short message; the same \
         on all ranks.";
    NETWORK_STEP_BYTES: Kind::Number(64, 1 << 24), "16k",
        "For the choice of collective algorithms: the bytes that cross the network in the time of a short message; the \
         same on all ranks.";
    REDUCE_BY_RING_FROM: Kind::Number(1024, u64::MAX), "",
        "The smallest share of one rank, in bytes, for which a reduction by messages goes round a ring; the same on \
         all ranks.";
    BCAST_BY_SCATTER_FROM: Kind::Number(1024, u64::MAX), "",
        "The smallest share of one rank, in bytes, for which a broadcast by messages to 8 or more ranks is scattered \
         and gathered; the same on all ranks.";
    NETWORK_TIMEOUT: Kind::Number(3, 86400), "30",
        "Seconds without a sign of life from a peer's host, after which the job ends.";
    CONNECTION_LIMIT: Kind::Number(2, 1 << 24), "256",
        "The most connections that a rank holds on one network, within its share of the device and of `ulimit -n`. \
         Beyond it, the least recently used is closed.";
    CONNECT_TIMEOUT: Kind::Number(0, u32::MAX as u64), "180",
        "Seconds that `MPI_Comm_connect` waits to be accepted, unless its info has a `timeout`; 0 is no limit.";
    NAME_FOLDER: Kind::Text, "",
        "A folder in which `MPI_Publish_name` keeps names, so that separate jobs can look them up. \
         By default a name is known within its job.";
    TCP_INTERFACES: Kind::Text, "",
        "The only networks that TCP may use, best first: interface names or subnets, such as `ib0,10.1.0.0/16`.";
    TCP_FIRST_PORT: Kind::Number(1, 65535), "",
        "The lowest port that a rank may listen on. By default the kernel chooses.";
    TCP_LAST_PORT: Kind::Number(1, 65535), "",
        "The highest port that a rank may listen on.";
    TCP_EAGER_LIMIT: Kind::Number(0, 1 << 20), "128k",
        "The largest message, in bytes, that TCP carries before its receive is posted.";
    VERBS_DEVICE: Kind::Text, "",
        "The RDMA devices or ports to choose from, such as `mlx5_0,mlx5_1:1`. By default all the fastest that are up.";
    VERBS_SUBNETS: Kind::Text, "",
        "The only subnets whose ports are used, such as `10.1.0.0/16`. Ports in two of them do not reach each other.";
    VERBS_PORTS: Kind::Number(1, 8), "8",
        "The most ports that a rank uses, the nearest first. Only a rank with one port uses the device's atomics.";
    VERBS_STRIPE_FROM: Kind::Number(0, u64::MAX), "256k",
        "The length, in bytes, from which a message is read over several ports.";
    VERBS_PARTITION: Kind::Text, "",
        "The InfiniBand partition key, such as `0x8005`. By default the port's first with full membership.";
    VERBS_MTU: Kind::Choice(&["256", "512", "1024", "2048", "4096"]), "4096",
        "The largest MTU of connections made without RDMA CM, for a path that is narrower than its two ports.";
    VERBS_RELAXED_ORDERING: Kind::Choice(&["auto", "on", "off"]), "auto",
        "Whether long messages' buffers are registered with PCIe relaxed ordering. With `auto`, on AMD processors.";
    VERBS_GID_INDEX: Kind::Number(0, 255), "",
        "The port's GID. By default each host picks a routable RoCE v2 entry, IPv4 first.";
    VERBS_RDMA_CM: Kind::Choice(&["auto", "on", "off"]), "auto",
        "Whether connections are made through RDMA CM. With `auto`, only on iWARP, which needs it.";
    VERBS_RING: Kind::Choice(&["auto", "on", "off"]), "auto",
        "Whether busy peers write messages into a ring. With `auto`, where the device places bytes in order.";
    VERBS_SRQ: Kind::Choice(&["auto", "off"]), "auto",
        "Whether connections share one receive queue. With `auto`, where the device has one.";
    VERBS_EAGER_LIMIT: Kind::Number(256, 256 << 10), "8k",
        "The largest message, in bytes, that verbs carries before its receive is posted; the same on all ranks.";
    VERBS_RECEIVE_BUFFERS: Kind::Number(64, 1 << 24), "4096",
        "The most receive buffers that a rank posts on a port. An open connection takes 9, or 5 in jobs of over 64 ranks.";
    VERBS_READ_SIZE: Kind::Number(1024, u64::MAX), "",
        "The longest RDMA read, in bytes, within the device's limit. By default 64m, or 32k on Soft-RoCE. \
         Shorter reads recover faster on a network that loses packets.";
    VERBS_WRITE_SIZE: Kind::Number(1024, u64::MAX), "",
        "The longest send or RDMA write, in bytes, within the device's limit. By default 64m, or one MTU on \
         Soft-RoCE, which can garble longer ones when packets are lost.";
    VERBS_SERVICE_LEVEL: Kind::Number(0, 15), "0",
        "The InfiniBand service level, or the RoCE priority, of connections made without RDMA CM.";
    VERBS_TRAFFIC_CLASS: Kind::Number(0, 255), "0",
        "The traffic class of packets; on RoCE v2, four times the DSCP value.";
    VERBS_ACK_TIMEOUT: Kind::Number(1, 31), "18",
        "The queue pair's ACK timeout N: the device resends after 4.096 µs × 2^N, and gives up after seven retries.";
    OFI_PROVIDER: Kind::Text, "",
        "The libfabric provider to use, such as `efa`, `cxi`, `opx` or `verbs`. By default libfabric's first.";
    OFI_DEVICE: Kind::Text, "",
        "The libfabric domain to use, as `fi_info` lists it. By default a host's ranks spread over the provider's \
         equally good ones; a socket provider takes its first, or loopback on one host.";
    OFI_EAGER_LIMIT: Kind::Number(0, 1 << 20), "",
        "The largest message, in bytes, that libfabric carries before its receive is posted.";
    REGISTRATION_CACHE: Kind::Choice(&["on", "off"]), "on",
        "Whether buffers stay registered with an RDMA device after their transfer.";
    REGISTRATION_LIMIT: Kind::Number(0, u64::MAX), "",
        "Bytes of the program's memory that a rank keeps pinned. By default, its share of half the host's \
         memory, and at most half of `ulimit -l`.";
    ZERO_COPY_FROM: Kind::Number(0, u64::MAX), "16k",
        "The smallest message, in bytes, that an RDMA device reads in place when the registration cache is on.";
    ZERO_COPY_UNCACHED_FROM: Kind::Number(0, u64::MAX), "256k",
        "The smallest message, in bytes, that an RDMA device reads in place when the registration cache is off or \
         cannot keep its memory.";
    CUDA_DEFAULT_STREAM: Kind::Choice(&["wait", "ignore"]), "wait",
        "Whether MPI's work on a GPU waits for what the program has put on CUDA's legacy default stream.";
    CUDA_IPC: Kind::Choice(&["on", "off"]), "on",
        "Whether ranks on one host copy straight between their GPUs' buffers.";
    CUDA_IPC_CACHE: Kind::Number(0, u64::MAX), "128",
        "How many of other ranks' GPU allocations a rank keeps mapped after their transfers.";
    CUDA_IPC_CACHE_BYTES: Kind::Number(0, u64::MAX), "4g",
        "The total size, in bytes, of other ranks' GPU allocations that a rank keeps mapped.";
    CUDA_RDMA: Kind::Choice(&["on", "off"]), "on",
        "Whether an adapter that can reach a GPU's memory reads and fills it in place.";
    CUDA_RDMA_CACHE: Kind::Number(0, u64::MAX), "256m",
        "Bytes of a GPU's memory that a rank keeps registered with the adapter after their transfers.";
    CUDA_CACHE_SECONDS: Kind::Number(1, u32::MAX as u64), "1",
        "How long a rank keeps a GPU's memory mapped or registered after its last transfer.";
    CUDA_SCRATCH_LIMIT: Kind::Number(0, u64::MAX), "1g",
        "Bytes of a GPU's memory that a rank may take for packing and reducing. Past it, the host's memory is used.";
    IO_HINTS: Kind::Text, "",
        "Hints for every file, such as `striping_factor=8,/scratch:cb_nodes=16`. The program's own come first, and a \
         wrong one is ignored, with a notice.";
    CHECKPOINT_DIR: Kind::Text, "",
        "The folder for the job's checkpoints. Without it the job cannot be checkpointed.";
    CHECKPOINT_SECONDS: Kind::Number(0, u32::MAX as u64), "",
        "Seconds between automatic checkpoints; 0 turns them off. By default they are off, and a restarted job \
         keeps its interval.";
    CRIU: Kind::Text, "criu",
        "The command, with any options, that saves and restores a host's processes.";
    BIND: Kind::Choice(&["auto", "none"]), "auto",
        "With `none`, mpiexec binds no rank unless an option or another variable asks for a binding.";
    STDOUT_BUFFERING: Kind::Choice(&["line", "none", "full"]), "line",
        "How C's standard output is buffered from MPI_Init on, when it goes to a launcher.";
    GRACE_SECONDS: Kind::Number(0, 86400), "3",
        "How long mpiexec lets ranks run after the signal that ends a job, before it kills them.";
    HOST_TIMEOUT_SECONDS: Kind::Number(0, 86400), "20",
        "How long mpiexec and a host may hear nothing from each other before the job ends; 0 is no limit.";
    SSH: Kind::Text, "ssh",
        "The command, with any options, by which mpiexec reaches other hosts.";
    SRUN: Kind::Text, "srun",
        "The command, with any options, by which mpiexec reaches the hosts of a Slurm allocation.";
    TREE_WIDTH: Kind::Number(0, 1 << 20), "32",
        "How many hosts mpiexec, or a relay below it, starts by itself. With 0, no host logs in to another.";
    PMIX_LIBRARY: Kind::Text, "libpmix.so.2",
        "The library by which ranks talk to a PMIx launcher, such as `srun --mpi=pmix`.";
}
