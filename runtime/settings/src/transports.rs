//! The table of transports, which the runtime and the `weft` command both read.
//!
//! A transport between hosts is a folder in `runtime/transport/src` and one row of [`network_transports!`]. Its name
//! appears nowhere else: the configuration's `fabrics`, `WEFT_TRANSPORTS`, the packages' dependencies, the performance
//! variables and the driver that a variant links all follow from the row.

/// Passes the rows of the transports between hosts to the macro `$declare`.
///
/// A row starts with the transport's name twice: capitalised, as an enum's variant, and in lower case, as its folder and
/// its word. Then comes its preference, from 1 to 255, which no other row may have. The braces hold those fields of
/// [`Transport`] that it needs, of which `title` is required and comes first.
#[macro_export]
macro_rules! network_transports {
    ($declare:ident) => {
        $declare! {
            /// TCP sockets.
            Tcp(tcp, preference = 10) {
                title: "TCP",
                description: Some("The TCP transport"),
                device_variables: &["WEFT_TCP_INTERFACES"],
                counters: &[
                    level("connections", "Open connections"),
                    count("writes", "System calls that wrote to a socket"),
                    count("direct_reads", "Messages read from a socket straight into their buffer"),
                ],
            }
            /// InfiniBand, RoCE and iWARP.
            Verbs(verbs, preference = 30) {
                title: "RDMA verbs",
                description: Some("The verbs transport, for InfiniBand, RoCE and iWARP"),
                device_variables: &["WEFT_VERBS_DEVICE", "WEFT_VERBS_GID_INDEX", "WEFT_VERBS_SUBNETS", "WEFT_VERBS_PARTITION"],
                rdma: Rdma::Required,
                libraries: &[("libibverbs.so.1", "libibverbs1"), ("librdmacm.so.1", "librdmacm1")],
                counters: &[
                    level("connections", "The most connections held at once"),
                    count("closed", "Connections that were closed to make room"),
                    count("failovers", "Connections that were given up for one on another port"),
                    level("receive_buffers", "Posted receive buffers"),
                    count("work_requests", "Work requests that carried messages or reads"),
                    count("control_requests", "Work requests that carried only credits or other control"),
                    count("inline", "Packets sent inside their work request"),
                    count("ring_writes", "Packets written into a peer's ring"),
                    count("coalesced", "Messages that shared a packet with an earlier one"),
                    sum("bytes_read", "Bytes fetched by RDMA reads"),
                ],
            }
            /// libfabric.
            Ofi(ofi, preference = 20) {
                title: "libfabric",
                description: Some("The libfabric transport"),
                device_variables: &["WEFT_OFI_PROVIDER", "WEFT_OFI_DEVICE", "FI_PROVIDER"],
                rdma: Rdma::Optional,
                libraries: &[("libfabric.so.1", "libfabric1")],
                library_kind: Some("libfabric"),
                counters: &[
                    count("injected", "Messages that the provider took at once"),
                    count("rejected", "Packets from unauthenticated peers that were dropped"),
                ],
            }
        }
    };
}

/// What the rest of Weft knows about one transport.
#[derive(Debug)]
pub struct Transport {
    /// The word for it in configurations, settings and reports.
    pub name: &'static str,
    /// Its name in prose, as in the release notes.
    pub title: &'static str,
    /// The description of its category of MPI_T variables, if the title will not do.
    pub description: Option<&'static str>,
    /// Two hosts use the transport with the highest preference that both have started. A module's default
    /// follows it too.
    pub preference: u8,
    /// The variables that name a device or a provider for it. When one is set, a failure to start is an error and no
    /// reason to fall back.
    pub device_variables: &'static [&'static str],
    pub rdma: Rdma,
    /// The libraries that it opens at run time, the essential one first, each with its Debian package.
    pub libraries: &'static [(&'static str, &'static str)],
    /// The kind of `[library]` in a configuration that can stand in for the system's.
    pub library_kind: Option<&'static str>,
    /// The counters in its report that only this transport has.
    pub counters: &'static [Counter],
}

/// Whether a transport uses an RDMA device. One that may pins memory, and has the RDMA counters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rdma {
    Unused,
    Optional,
    Required,
}

/// A number that the runtime keeps, and offers as a performance variable.
#[derive(Debug, Clone, Copy)]
pub struct Counter {
    pub name: &'static str,
    pub class: CounterClass,
    pub help: &'static str,
}

/// How a counter's value changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CounterClass {
    /// It counts events.
    Count,
    /// It adds up a quantity, such as bytes.
    Sum,
    /// It says how much of something there is now.
    Level,
}

const fn count(name: &'static str, help: &'static str) -> Counter {
    Counter { name, class: CounterClass::Count, help }
}

const fn sum(name: &'static str, help: &'static str) -> Counter {
    Counter { name, class: CounterClass::Sum, help }
}

const fn level(name: &'static str, help: &'static str) -> Counter {
    Counter { name, class: CounterClass::Level, help }
}

/// The counters that the runtime keeps for every transport.
const TRAFFIC_COUNTERS: &[Counter] = &[
    level("peers", "Processes that this one has sent to"),
    count("messages", "Messages sent, with the pieces of long ones and the library's own"),
    sum("bytes", "Bytes in those messages, with their headers"),
];

const RDMA_COUNTERS: &[Counter] = &[
    count("reads", "RDMA reads"),
    count("window_writes", "Writes to a window that went through the device"),
    count("window_reads", "Reads of a window that went through the device"),
    count("window_atomics", "Atomics on a window that went through the device"),
    count("registrations", "Registrations of the program's memory"),
    count("gpu_registrations", "Registrations of a GPU's memory"),
    count("cache_hits", "Transfers that found their memory registered"),
    level("most_pinned", "The most bytes that were registered at one time"),
];

/// What a row has in the fields that it leaves out.
const DEFAULTS: Transport = Transport {
    name: "",
    title: "",
    description: None,
    preference: 0,
    device_variables: &[],
    rdma: Rdma::Unused,
    libraries: &[],
    library_kind: None,
    counters: &[],
};

/// The transport between the ranks of one host. It has no row, since every variant holds it.
pub const SHM: Transport = Transport {
    name: "shm",
    title: "shared memory",
    description: Some("Shared memory between the ranks of one host"),
    counters: &[
        count("single_copies", "Messages read straight from another process"),
        count("mapped_copies", "Single copies that came from a mapping of the sender's memory"),
    ],
    ..DEFAULTS
};

/// The name of the transport between hosts that every variant holds, and that a job falls back to.
pub const FALLBACK: &str = "tcp";

macro_rules! declare_table {
    ($(
        $(#[$doc:meta])*
        $Name:ident($name:ident, preference = $preference:literal)
        { title: $title:literal $(, $field:ident: $value:expr)* $(,)? }
    )*) => {
        /// Every transport: shared memory, and then the rows in their order.
        #[allow(clippy::needless_update, reason = "a row may give every field")]
        pub const ALL: &[Transport] = &[
            SHM,
            $(Transport {
                name: stringify!($name),
                title: $title,
                preference: $preference,
                $($field: $value,)*
                ..DEFAULTS
            }),*
        ];

        /// The names of [`ALL`].
        pub const NAMES: &[&str] = &[SHM.name, $(stringify!($name)),*];
    };
}

network_transports!(declare_table);

/// The transports between hosts, in the order of their rows.
pub const NETWORK: &[Transport] = ALL.split_at(1).1;

/// Returns the transport called `name`.
pub fn find(name: &str) -> Option<&'static Transport> {
    ALL.iter().find(|transport| transport.name == name)
}

impl Transport {
    /// Returns every counter that the transport has, those that it shares with others included.
    pub fn all_counters(&self) -> impl Iterator<Item = &'static Counter> {
        let rdma = if self.rdma == Rdma::Unused { &[] } else { RDMA_COUNTERS };
        TRAFFIC_COUNTERS.iter().chain(self.counters).chain(rdma)
    }

    /// Whether every variant of the bundled runtime holds this transport, whatever its fabric.
    pub fn is_in_every_variant(&self) -> bool {
        [SHM.name, FALLBACK].contains(&self.name)
    }
}
