//! Usage: weft-fabric-probe FOLDER
//!
//! Two of these, on any two hosts that see the empty FOLDER, send each other plain verbs over each of their adapters.
//! They use no MPI and ask nothing of their launcher. They print what `weft verify` reads: measurements, a line with
//! `FAILED` for a fault of the fabric, or one with `unsupported` for an adapter that the probe cannot try.

mod link;
mod meeting;
mod ports;

use std::path::Path;
use std::process::ExitCode;

use link::{Figures, LONG, Link, SHORT};
use meeting::{Card, Meeting};
use ports::Port;

/// Why the fabric has not been shown to work.
enum Fault {
    Failed(String),
    Unsupported(String),
    /// The two probes have not found each other, which says nothing of the fabric.
    Apart(String),
}

impl From<String> for Fault {
    fn from(cause: String) -> Fault {
        Fault::Failed(cause)
    }
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let [folder] = &arguments[..] else {
        eprintln!("usage: weft-fabric-probe FOLDER, started twice; `weft verify` does that");
        return ExitCode::from(2);
    };
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let host = host.trim();
    match probe(host, Path::new(folder)) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Fault::Failed(cause)) => println!("FAILED: on {host}, {cause}"),
        Err(Fault::Unsupported(cause)) => println!("unsupported: on {host}, {cause}"),
        Err(Fault::Apart(cause)) => println!("error: on {host}, {cause}"),
    }
    ExitCode::FAILURE
}

fn probe(host: &str, folder: &Path) -> Result<(), Fault> {
    let (ports, down) = ports::open()?;
    let meeting = Meeting::new(folder, host);
    let mine = Card { host: host.into(), up: ports.iter().map(|port| port.name.clone()).collect(), down };
    let (theirs, leads) = meeting.swap("card", &mine.to_string()).map_err(Fault::Apart)?;
    let theirs = Card::parse(&theirs);
    if let Some(name) = mine.down.iter().find(|name| theirs.up.contains(name)) {
        return Err(format!("the port of {name} is down, although it is up on {}", theirs.host).into());
    }
    let mut worst = Figures { latency: 0.0, long_latency: 0.0, bandwidth: f64::INFINITY };
    for (rail, (own, other)) in mine.rails(&theirs).into_iter().enumerate() {
        let port = &ports[own];
        let way = format!("{} to {} of {}", port.name, theirs.up[other], theirs.host);
        let measured =
            try_rail(port, &meeting, rail, leads).map_err(|cause| format!("from {way}: {cause}"))?;
        let Some((figures, bytes)) = measured else { continue };
        println!("{way}: {:.3} us, {:.4} MB/s", figures.latency * 1e6, figures.bandwidth / 1e6);
        let emulated = if port.is_emulated { "yes" } else { "no" };
        println!("probe: rank 0: transport verbs: bytes={bytes} device={} emulated={emulated}", port.name);
        worst = Figures {
            latency: worst.latency.max(figures.latency),
            long_latency: worst.long_latency.max(figures.long_latency),
            bandwidth: worst.bandwidth.min(figures.bandwidth),
        };
    }
    if leads {
        let short = (SHORT, worst.latency, SHORT as f64 / worst.latency);
        for (bytes, latency, bandwidth) in [short, (LONG, worst.long_latency, worst.bandwidth)] {
            println!(
                "measured: bytes={bytes} latency_us={:.3} bandwidth_mb_s={:.6}",
                latency * 1e6,
                bandwidth / 1e6
            );
        }
        println!("checked: plain verbs");
    }
    Ok(())
}

/// Tries one pair of adapters. The side that leads gets the figures, and the bytes that it sent.
fn try_rail(
    port: &Port,
    meeting: &Meeting,
    rail: usize,
    leads: bool,
) -> Result<Option<(Figures, usize)>, String> {
    let domain = port.context.alloc_pd().map_err(link::cannot("allocate a protection domain"))?;
    let queue =
        port.context.create_cq(link::COMPLETIONS, 0).map_err(link::cannot("create a completion queue"))?;
    let swap = |address: &str| Ok(meeting.swap(&format!("address{rail}"), address)?.0);
    let mut link = Link::connect(&domain, &queue, port.gid_index, swap)?;
    meeting.swap(&format!("ready{rail}"), "")?;
    let measured =
        if leads { Some((link.lead()?, link.bytes_sent)) } else { link.follow().map(|()| None)? };
    // The queue pair must stay until the other side has its last acknowledgement.
    meeting.swap(&format!("done{rail}"), "")?;
    Ok(measured)
}
