//! The collective calls that make and end communicators. They are methods of [`Comm`](crate::comm::Comm), and stand
//! apart from it because they are built on the collectives.

mod first_contact;
mod inter;
mod intra;
mod ports;
mod remote;
mod topology;
mod world;
