//! The macros that turn the table in `algorithms/mod.rs` into modules, into a method of `Team` for each operation, and
//! into what the tests read.

use super::shape::Shape;

/// Gives a row's closure its type.
#[inline(always)]
pub fn holds(condition: impl FnOnce(Shape) -> bool, shape: Shape) -> bool {
    condition(shape)
}

/// A row as the tests see it.
#[cfg(test)]
pub struct Row {
    pub name: &'static str,
    pub needs: &'static [fn(Shape) -> bool],
    /// Gives the steps and the bytes from the number of ranks and the length.
    pub cost: fn(usize, usize) -> (usize, usize),
}

macro_rules! algorithms {
    ($(
        $(#[$about:meta])*
        fn $operation:ident($team:ident $(, $name:ident: $type:ty)*) for $shape:expr => $rows:tt
    )*) => {
        $(operation! { $(#[$about])* $operation $team ($($name: $type),*) ($team $(, $name)*) $shape, $rows })*

        /// Each operation's name and rows.
        #[cfg(test)]
        pub const OPERATIONS: &[(&str, &[super::dispatch::Row])] = &[$((stringify!($operation), $operation::ROWS)),*];
    };
}

macro_rules! operation {
    (
        $(#[$about:meta])* $operation:ident $team:ident ($($name:ident: $type:ty),*) $arguments:tt $shape:expr,
        {$($algorithm:ident $($inline:ident)? { $(needs: $needs:expr,)? when: $when:expr, cost: $cost:expr $(,)? })*}
    ) => {
        $(mod $algorithm; #[allow(unused_imports)] use $algorithm::$algorithm;)*

        impl Team<'_> {
            $(#[$about])*
            #[inline(always)]
            pub(crate) fn $operation(self, $($name: $type),*) -> impl Future<Output = ()> {
                // The future is inlined, since each level is entered again whenever a message comes. An attribute on an
                // async fn would not reach it.
                #[inline(always)]
                async move {
                    use super::dispatch::holds;
                    let $team = self;
                    $(if $(holds($needs, $shape) &&)? holds($when, $shape) {
                        return future!($($inline)? => $algorithm $arguments).await;
                    })*
                    unreachable!("the last row takes every call that is left")
                }
            }
        }

        #[cfg(test)]
        pub mod $operation {
            use super::*;
            use crate::collective::dispatch::Row;

            pub const ROWS: &[Row] = &[$(Row { name: stringify!($algorithm), needs: &[$($needs)?], cost: $cost }),*];

            /// Runs this row's algorithm. Where the call lacks what that needs, it runs the one that would be chosen.
            pub async fn by(row: &Row, $team: Team<'_>, $($name: $type),*) {
                match row.name {
                    _ if !row.needs.iter().all(|needs| needs($shape)) => Box::pin($team.$operation($($name),*)).await,
                    $(stringify!($algorithm) => Box::pin($algorithm $arguments).await,)*
                    other => panic!("{other} is no algorithm of {}", stringify!($operation)),
                }
            }
        }
    };
}

macro_rules! future {
    (inline => $call:expr) => {
        $call
    };
    (=> $call:expr) => {
        Box::pin($call)
    };
}
