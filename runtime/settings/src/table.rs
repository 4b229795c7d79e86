use crate::{Kind, Setting};

macro_rules! settings {
    ($($name:ident: $kind:expr, $default:literal, $help:literal;)*) => {
        $(#[doc = $help]
        pub static $name: Setting =
            Setting { name: concat!("WEFT_", stringify!($name)), kind: $kind, default: $default, help: $help };)*
        pub static ALL: &[&Setting] = &[$(&$name),*];
    };
}

settings! {
    TRANSPORTS: Kind::List(&["shm", "tcp", "verbs", "ofi"]), "",
        "The only transports that the job may use. One that cannot start is an error.";
    REPORT: Kind::List(&["transports"]), "",
        "With `transports`, each rank says at its end which transports carried its traffic.";
    SPIN_MICROSECONDS: Kind::Number(0, u64::MAX), "2000",
        "How long a waiting rank keeps polling before it sleeps.";
    UNEXPECTED_LIMIT: Kind::Number(0, u64::MAX), "128m",
        "Bytes that a rank holds for messages not yet received, shared evenly among the senders. \
         Past its share, a sender keeps its data until the receive is posted.";
    SHM_EAGER_LIMIT: Kind::Number(0, u64::MAX), "",
        "The largest message, in bytes, that shared memory carries before its receive is posted.";
    SHM_SINGLE_COPY_FROM: Kind::Number(0, u64::MAX), "",
        "The smallest message, in bytes, that is read straight from the sending process.";
}
