//! The real `mpiexec`, with shell scripts as ranks.

mod ending;
mod hosts;
mod limits;
mod restarting;
mod schedulers;
mod starting;
mod streams;
mod support;
mod tree;
