//! The macros that turn the table in `algorithms/mod.rs` into modules, into rows, and into a method of `Team` for each
//! operation.

macro_rules! algorithms {
    ($(
        $(#[$about:meta])*
        fn $operation:ident($team:ident $(, $name:ident: $type:ty)*) for $shape:expr => $rows:tt
    )*) => {
        #[expect(non_camel_case_types, reason = "the names are the methods'")]
        enum Operation { $($operation),* }

        $(operation! { $(#[$about])* $operation $team ($($name: $type),*) ($team $(, $name)*) $shape, $rows })*

        /// Each operation's name and rows.
        pub const OPERATIONS: [(&str, &[Row]); crate::plans::OPERATIONS] = [$((stringify!($operation), $operation::ROWS)),*];
    };
}

macro_rules! operation {
    (
        $(#[$about:meta])* $operation:ident $team:ident ($($name:ident: $type:ty),*) $arguments:tt $shape:expr,
        {$($algorithm:ident $(/ $blocking:ident)? $($inline:ident)? { $($field:ident: $value:expr),* $(,)? })*}
    ) => {
        $(pub(super) mod $algorithm; use $algorithm::$algorithm;)*

        impl Team<'_> {
            $(#[$about])*
            #[inline(always)]
            pub(crate) fn $operation(self, $($name: $type),*) -> impl Future<Output = ()> {
                // The future is inlined, since each level is entered again whenever a message comes. An attribute on an
                // async fn would not reach it.
                #[inline(always)]
                async move {
                    let $team = self;
                    let choose = |shape: Shape| shape.choose(Operation::$operation as usize, $operation::ROWS);
                    #[cfg(test)]
                    if let Some(stand_in) = $team.call.stand_in.filter(|_| $team.seating().is_some()) {
                        // A shape leaves out the lengths of listed blocks.
                        let listed = 0usize $(.max($name.listed_bytes()))* / $team.size as usize;
                        let time = choose(Shape { bytes: $shape.bytes.max(listed), ..$shape }).time;
                        $team.call.engine.pending(Some(stand_in.within_host(time))).await;
                        return;
                    }
                    let mut chosen = choose($shape);
                    if chosen.asks_about_gpus && Box::pin(any_on_gpu($team, false $(|| $name.is_on_gpu())*)).await {
                        chosen = choose($shape.by_messages());
                    }
                    $(if chosen.row == $operation::Algorithm::$algorithm as u8 {
                        $(if $team.call.may_block.get() {
                            return $algorithm::$blocking $arguments;
                        })?
                        return future!($($inline)? => $algorithm $arguments).await;
                    })*
                    unreachable!("every row has its algorithm")
                }
            }
        }

        pub mod $operation {
            use super::*;

            #[expect(non_camel_case_types, reason = "the names are the functions'")]
            pub enum Algorithm { $($algorithm),* }

            /// Runs the call on this thread's stack, if it may and is to work in shared memory. Returns whether it has.
            #[inline(always)]
            #[allow(dead_code, reason = "not every operation has such a row")]
            pub fn at_once($team: Team<'_>, $(#[allow(unused_variables)] $name: $type),*) -> bool {
                if $team.call.may_block.get() {
                    let _chosen = $shape.choose(Operation::$operation as usize, ROWS);
                    $($(if _chosen.row == Algorithm::$algorithm as u8 && !_chosen.asks_about_gpus {
                        super::$algorithm::$blocking $arguments;
                        return true;
                    })?)*
                }
                false
            }

            pub const ROWS: &[Row] = &[$(Row::new(stringify!($algorithm))$(.$field($value))*),*];

            /// Runs this row's algorithm. Where the call lacks what that needs, it runs the one that would be chosen.
            #[cfg(test)]
            pub async fn by(row: &Row, $team: Team<'_>, $($name: $type),*) {
                match row.name {
                    _ if !row.applies($shape) => Box::pin($team.$operation($($name),*)).await,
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
