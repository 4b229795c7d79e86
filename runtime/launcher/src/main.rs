//! `mpiexec`: options → hosts → a [`job::Job`], which the head has one proxy on each host carry out.
//!
//! ```text
//! head ──(socket pair, ssh or a scheduler's launcher)── guard ── agent ── ranks
//! ```
//!
//! The guard and the agent together are a host's proxy. Whichever of the three is killed, one that is left
//! ends every process of the job. A large job has a [`tree`] of relays between the head and the proxies.
//! No port is opened except under PBS, and only checkpoints and output files
//! that were asked for are written to disk.

mod binding;
mod callback;
mod checkpoints;
mod excerpt;
mod head;
mod heartbeat;
mod hosts;
mod job;
mod links;
mod mapping;
mod options;
mod output;
mod placement;
mod plan;
mod preview;
mod probe;
mod process;
mod protocol;
mod proxy;
mod proxy_command;
mod ranges;
mod scheduler;
mod session_state;
mod signals;
mod spawned;
mod standby;
mod subscriptions;
mod tree;

use std::io::Write;
use std::process::ExitCode;

use options::Request;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const BAD_USAGE: u8 = 2;

/// The result of anything that the user can get wrong. An error is a whole sentence, with its fix.
type Result<T, E = String> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let status = match arguments.split_first() {
        Some((flag, rest)) if flag == proxy_command::FLAG => proxy::serve_remotely(rest),
        Some((flag, [])) if flag == weft_pmi::spawn::FLAG => spawned::run(),
        Some((flag, [])) if flag == probe::FLAG => Ok(print(&probe::answer())),
        _ => options::parse(arguments).and_then(carry_out),
    };
    ExitCode::from(status.unwrap_or_else(|message| {
        complain(&message);
        BAD_USAGE
    }))
}

fn carry_out(request: Request) -> Result<u8> {
    let text = match request {
        Request::Help => options::help(),
        Request::Version => format!("mpiexec (Weft) {VERSION}\n"),
        Request::Run(options) => {
            if !options.quiet && !options.ignored.is_empty() {
                complain(&format!("ignoring {}, meant for another MPI", options.ignored.join(", ")));
            }
            if !options.quiet && !options.widened.is_empty() {
                let names = Vec::from_iter(options.widened.iter().cloned()).join(", ");
                complain(&format!(
                    "the last {names} holds for every program; a rank file can place them apart"
                ));
            }
            let only_displays = options.displays.is_all;
            let plan = plan::plan(*options, probe::topologies)?;
            let status = print(&plan.displays);
            return Ok(if only_displays { status } else { head::run(plan).status });
        }
    };
    Ok(print(&text))
}

/// Writes to standard output, and returns the exit status.
fn print(text: &str) -> u8 {
    process::write_all(rustix::stdio::stdout(), text.as_bytes()).is_err().into()
}

fn complain(message: &str) {
    // With standard error gone there is nobody left to tell.
    let _ = std::io::stderr().write_all(format!("mpiexec: {message}\n").as_bytes());
}

#[cfg(test)]
mod tests;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
