//! What a transport tells about itself, for `WEFT_REPORT=transports` and for MPI's performance variables.

use std::fmt;

/// The value of one entry in a transport's report.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Detail {
    /// A counter or a level. Only these can be performance variables.
    Count(u64),
    /// A fact that is no quantity, such as the name of a device.
    Text(String),
}

impl Detail {
    pub(crate) fn text(value: impl ToString) -> Detail {
        Detail::Text(value.to_string())
    }

    pub(crate) fn yes_or_no(is_so: bool) -> Detail {
        Detail::text(if is_so { "yes" } else { "no" })
    }

    /// Returns the counter called `name`, if `details` have one.
    pub(crate) fn find_count(details: &[(&str, Detail)], name: &str) -> Option<u64> {
        details.iter().find_map(|detail| match detail {
            (key, Detail::Count(count)) if *key == name => Some(*count),
            _ => None,
        })
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Detail::Count(count) => count.fmt(f),
            Detail::Text(text) => text.fmt(f),
        }
    }
}
