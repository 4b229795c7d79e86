//! A checkpoint at a moment of the program's choice.

use weft_core::collective::{Collective, barrier, bcast};
use weft_core::{Rank, Result, Span};
use weft_job::checkpoint::Order;

use crate::checkpoints;
use crate::lifecycle::world;

/// Returns whether the job was saved, and whether it has been restarted. A refusal is no error, since the job can go
/// on; `mpiexec` says why.
pub fn checkpoint() -> Result<(bool, bool)> {
    Collective::new(world(), async |call, comm| barrier(call, comm).await).run()?;
    let own = if world().rank == 0 { checkpoints::ask() } else { Order::ResumeUnsaved };
    let outcome = Span::from_bytes(&[own as u8]);
    let told = outcome.clone();
    Collective::new(world(), async move |call, comm| bcast(call, comm, &told, Rank::Of(0)).await).run()?;
    let is = |order: Order| outcome.to_vec() == [order as u8];
    Ok((!is(Order::ResumeUnsaved), is(Order::ResumeRestarted)))
}
