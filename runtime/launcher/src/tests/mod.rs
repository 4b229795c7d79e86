//! Command lines planned for played hosts, which may be larger than this one.

mod peers;
mod placing;

use crate::options::{self, Request};
use crate::placement::Shapes;
use crate::topology::Shape;
use crate::{Result, job, preview};

/// Each rank's host and processors. A line may start with variables, as in a shell.
fn plan(line: &str, shape_of: impl Fn(&str) -> Shape) -> Result<Vec<(String, Vec<u32>)>> {
    let mut words = line.split_whitespace().peekable();
    let variables =
        std::iter::from_fn(|| words.next_if(|word| word.starts_with(char::is_uppercase))?.split_once('='));
    let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
    let arguments = "-rmk user -launcher fork -genvnone".split(' ').chain(words).map(Into::into).collect();
    let Request::Run(options) = options::parse_with(arguments, variables)? else { panic!("{line}") };

    let survey = |hosts: &[String]| Ok(hosts.iter().map(|host| shape_of(host)).collect());
    let job = job::plan_with(*options, |_, _, hosts| survey(hosts))?.job;
    let processors = preview::bindings(&job, &mut Shapes::new(&survey))?;
    Ok((0..).zip(processors).map(|(rank, own)| (job.host_of(rank).into(), own)).collect())
}
