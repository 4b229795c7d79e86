//! The error that ends a job, and the ways to word it.

use std::any::Any;
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::io::Errno;
use weft_settings::limits;

/// A failure that the job cannot go on from. Its text names the cause and, where there is one, the fix.
#[derive(Debug)]
pub struct Fault(Box<str>);

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Fault {
        Fault(message.into().into())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

impl From<weft_pmi::Error> for Fault {
    fn from(error: weft_pmi::Error) -> Fault {
        Fault::new(error.to_string())
    }
}

impl From<weft_settings::Invalid> for Fault {
    fn from(error: weft_settings::Invalid) -> Fault {
        Fault::new(error.to_string())
    }
}

/// Adds to an error the action that failed.
pub trait Context<T> {
    /// Turns an error into "cannot `action`: error". One that comes from a limit of the process names that limit.
    fn cannot(self, action: &str) -> Result<T, Fault>;
}

impl<T, E: fmt::Display + Any> Context<T> for Result<T, E> {
    fn cannot(self, action: &str) -> Result<T, Fault> {
        self.map_err(|error| {
            let any: &dyn Any = &error;
            let cause = match (any.downcast_ref::<io::Error>(), any.downcast_ref::<Errno>()) {
                (Some(error), _) => limits::explain(error),
                (_, Some(&number)) => limits::explain(&number.into()),
                _ => error.to_string(),
            };
            Fault::new(format!("cannot {action}: {cause}"))
        })
    }
}

/// A fault that is held back for a moment, as the loss of a peer is. If that rank has failed, the launcher knows
/// better why, and its report and exit status should be the job's.
#[derive(Default)]
pub struct DeferredFault(Option<(Fault, Instant)>);

impl DeferredFault {
    /// How long a fault is held back.
    pub const GRACE: Duration = Duration::from_secs(1);

    /// Starts to hold `fault` back, unless an earlier one is held already.
    pub fn defer(&mut self, fault: Fault) {
        self.0.get_or_insert_with(|| (fault, Instant::now()));
    }

    /// Returns the fault once it has been held for long enough.
    pub fn due(&mut self) -> Result<(), Fault> {
        self.0.take_if(|(_, since)| since.elapsed() >= Self::GRACE).map_or(Ok(()), |(fault, _)| Err(fault))
    }
}
