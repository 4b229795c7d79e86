//! The pipes and sockets between the agent and a rank.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use weft_pmi::checkpoint::Line;

use crate::job::Job;

/// One side's ends of a rank's PMI connection, output, input and checkpoint line.
pub struct Channels {
    pub connection: OwnedFd,
    pub outputs: [OwnedFd; 2],
    pub input: Option<OwnedFd>,
    pub checkpoints: Option<OwnedFd>,
}

impl Channels {
    pub fn all(&self) -> impl Iterator<Item = &OwnedFd> {
        [&self.connection].into_iter().chain(&self.outputs).chain(&self.input).chain(&self.checkpoints)
    }
}

/// Makes a rank's channels, and returns the agent's ends and the rank's.
pub fn open(job: &Job, rank: u32) -> io::Result<(Channels, Channels)> {
    let (connection, connection_far) = UnixStream::pair()?;
    let (out, out_far) = io::pipe()?;
    let (error, error_far) = io::pipe()?;
    let has_input = job.reads_input(rank) && !job.input_is_inherited;
    let (input_far, input) = has_input.then(io::pipe).transpose()?.unzip();
    let (line, line_far) = job.checkpoints.is_some().then(Line::pair).transpose()?.unzip();
    let near = Channels {
        connection: connection.into(),
        outputs: [out.into(), error.into()],
        input: input.map(Into::into),
        checkpoints: line.map(Into::into),
    };
    let far = Channels {
        connection: connection_far.into(),
        outputs: [out_far.into(), error_far.into()],
        input: input_far.map(Into::into),
        checkpoints: line_far,
    };
    Ok((near, far))
}
