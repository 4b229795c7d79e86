//! The errors that MPI calls return.

use std::any::Any;
use std::fmt;
use std::rc::Rc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! classes {
    ($($class:ident $name:literal,)*) => {
        /// An error class. Each ABI gives it a number of its own.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Class {
            $($class,)*
            /// The code that a user's callback returned, passed on untouched.
            Returned(i32),
        }

        impl Class {
            pub fn name(self) -> &'static str {
                match self {
                    $(Class::$class => concat!("MPI_ERR_", $name),)*
                    Class::Returned(_) => "MPI_ERR_OTHER",
                }
            }
        }
    };
}

classes! {
    Assert "ASSERT", Disp "DISP", LockType "LOCKTYPE", RmaAttach "RMA_ATTACH", RmaFlavor "RMA_FLAVOR",
    RmaRange "RMA_RANGE", RmaShared "RMA_SHARED", RmaSync "RMA_SYNC", Size "SIZE", Win "WIN",

    Name "NAME", Port "PORT", Service "SERVICE", Spawn "SPAWN",
    Abi "ABI", Arg "ARG", Buffer "BUFFER", Comm "COMM", Count "COUNT", Dims "DIMS", Errhandler "ERRHANDLER",
    Group "GROUP", Info "INFO", InfoKey "INFO_KEY", InfoNoKey "INFO_NOKEY", InfoValue "INFO_VALUE",
    InStatus "IN_STATUS", Keyval "KEYVAL", NoMemory "NO_MEM", Op "OP", Other "OTHER", Rank "RANK",
    Request "REQUEST", Root "ROOT", Session "SESSION", Tag "TAG", Topology "TOPOLOGY", Truncate "TRUNCATE",
    Type "TYPE", UnsupportedDatarep "UNSUPPORTED_DATAREP", UnsupportedOperation "UNSUPPORTED_OPERATION",
    ValueTooLarge "VALUE_TOO_LARGE", Revoked "REVOKED",

    Access "ACCESS", Amode "AMODE", BadFile "BAD_FILE", Conversion "CONVERSION", DupDatarep "DUP_DATAREP",
    File "FILE", FileExists "FILE_EXISTS", FileInUse "FILE_IN_USE", Io "IO", NoSpace "NO_SPACE",
    NoSuchFile "NO_SUCH_FILE", NotSame "NOT_SAME", Quota "QUOTA", ReadOnly "READ_ONLY",
}

/// A failure with its class and message. It is one word wide, so that success costs nothing.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    class: Class,
    message: String,
    object: Option<Rc<dyn Any>>,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: fmt::Arguments) -> Error {
        Error(Box::new(Details { class, message: message.to_string(), object: None }))
    }

    /// Names the object whose error handler gets this error, for calls that name only a request or a message.
    pub fn on(mut self, object: Option<Rc<dyn Any>>) -> Error {
        self.0.object = object;
        self
    }

    pub fn class(&self) -> Class {
        self.0.class
    }

    /// Returns the object that [`Error::on`] named.
    pub fn object(&self) -> Option<Rc<dyn Any>> {
        self.0.object.clone()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {self}", self.class().name())
    }
}

/// Makes an [`Error`] of the given [`Class`], with a formatted message.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Class::$class, format_args!($($message)+))
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error!($($error)+));
        }
    };
}
