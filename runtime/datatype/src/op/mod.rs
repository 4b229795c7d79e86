//! Reduction operations. They work on packed bytes, so the algorithms need not know the datatype.

mod fold;
mod kernels;
mod numbers;

use std::rc::Rc;

pub use crate::builtin::Builtin;
use crate::datatype::{Datatype, Operand};
use crate::{Error, HandleIndex, Result, Span, error};
pub use fold::{Fold, Side};
pub use kernels::{Kernel, find as find_kernel};

/// A user's reduction function. It gets the base addresses of the input and of the result, the count and the datatype.
pub type UserFunction = Box<dyn Fn(*mut u8, *mut u8, usize, &Rc<Datatype>)>;

pub enum Function {
    Builtin(Builtin),
    User { function: UserFunction, commutative: bool },
}

/// An `MPI_Op`.
pub struct Op {
    pub handle: HandleIndex,
    function: Function,
}

impl Op {
    pub fn new(function: Function) -> Rc<Op> {
        Rc::new(Op { handle: HandleIndex::default(), function })
    }

    #[inline(always)]
    pub fn builtin(&self) -> Option<Builtin> {
        match self.function {
            Function::Builtin(builtin) => Some(builtin),
            Function::User { .. } => None,
        }
    }

    pub fn is_commutative(&self) -> bool {
        match self.function {
            Function::Builtin(builtin) => !matches!(builtin, Builtin::Replace | Builtin::NoOp),
            Function::User { commutative, .. } => commutative,
        }
    }
}

/// An operation together with the datatype that it works on.
pub struct Reducer {
    /// The packed size of one operand, at multiples of which data may be cut. A predefined operation's is one element's,
    /// whatever types the ranks have made of those.
    pub unit: usize,
    pub commutative: bool,
    how: How,
}

enum How {
    /// A predefined kernel, and what it computes, so that a GPU can do that in its place.
    Kernel(kernels::Kernel, (Builtin, Operand)),
    User(Rc<Op>, Rc<Datatype>),
}

/// Makes the error for an operation that does not suit `datatype`.
#[cold]
pub fn undefined(datatype: &Datatype) -> Error {
    match &datatype.name.borrow()[..] {
        [] => error!(Op, "op is not defined for the datatype's elements, or they are of several kinds"),
        name => error!(Op, "op is not defined for {}", String::from_utf8_lossy(name)),
    }
}

impl Reducer {
    /// The reducer for calls that have no data.
    pub const NOTHING: Reducer = Reducer {
        unit: 1,
        commutative: true,
        how: How::Kernel(|_, _, _| (), (Builtin::NoOp, Operand::Byte)),
    };

    #[inline]
    pub fn new(op: &Rc<Op>, datatype: &Rc<Datatype>) -> Result<Reducer> {
        let how = match op.function {
            Function::Builtin(_) if datatype.size() == 0 => return Ok(Reducer::NOTHING),
            Function::Builtin(builtin) => {
                let how = |operand| Some(How::Kernel(kernels::find(builtin, operand)?, (builtin, operand)));
                datatype.operand().and_then(how).ok_or_else(|| undefined(datatype))?
            }
            Function::User { .. } => How::User(op.clone(), datatype.clone()),
        };
        let unit =
            if let How::Kernel(_, (_, operand)) = how { operand.size() } else { datatype.size().max(1) };
        Ok(Reducer { unit, commutative: op.is_commutative(), how })
    }

    /// Returns the predefined kernel, or `None` for a user's function.
    #[inline(always)]
    pub fn kernel(&self) -> Option<Kernel> {
        if let How::Kernel(kernel, _) = self.how { Some(kernel) } else { None }
    }

    /// Returns `left` if that is within `limit`, and otherwise the length of as many operands as are, or of one.
    #[inline(always)]
    pub fn whole_operands(&self, limit: usize, left: usize) -> usize {
        if left <= limit { left } else { (limit / self.unit).max(1) * self.unit }
    }

    /// Makes `right` into `left` ∘ `right`.
    #[inline]
    pub fn apply(&self, left: &Span, right: &Span) {
        match &self.how {
            How::Kernel(kernel, what) => {
                if !right.is_on_device() || right.reduce_on_device(left, *what).is_none() {
                    right.combine(left, |left, right| kernel(left, None, right));
                }
            }
            How::User(op, datatype) => {
                if let (Function::User { function, .. }, false) = (&op.function, right.is_empty()) {
                    right.combine_as(left, datatype, |left_base, right_base| {
                        function(left_base, right_base, right.len() / self.unit, datatype);
                    });
                }
            }
        }
    }
}
