//! Command lines planned for synthetic hosts, which may be larger than this one.

mod borders;
mod peers;
mod placing;

use weft_topology::CpuSet;

use crate::options::{self, Request};
use crate::placement::Topologies;
use crate::{Result, preview};

/// Each rank's host and processors. A line may start with variables, as in a shell.
fn plan(line: &str, topology_of: impl Fn(&str) -> CpuSet) -> Result<Vec<(String, Vec<u32>)>> {
    let mut words = line.split_whitespace().peekable();
    let variables =
        std::iter::from_fn(|| words.next_if(|word| word.starts_with(char::is_uppercase))?.split_once('='));
    let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
    let arguments = "-rmk user -launcher fork -genvnone".split(' ').chain(words).map(Into::into).collect();
    let Request::Run(options) = options::parse_with(arguments, variables)? else { panic!("{line}") };

    let probe = |hosts: &[String]| Ok(hosts.iter().map(|host| topology_of(host)).collect());
    let job = crate::plan::plan(*options, |_, _, hosts| probe(hosts))?.job;
    let processors = preview::bindings(&job, &mut Topologies::new(&probe))?;
    Ok((0..).zip(processors).map(|(rank, own)| (job.host_of(rank).into(), own)).collect())
}
