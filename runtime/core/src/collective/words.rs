//! Small collectives on numbers, from which communicators are made.

use weft_transport::Peer;

use super::{Blocks, Call, Team};
use crate::Span;
use crate::comm::Comm;
use crate::words::{span_of, words_of};

const WORD: usize = size_of::<u64>();

impl Call<'_> {
    pub(super) async fn swap(&self, other: Peer, out: &Span, into: Span) {
        let sending = self.send(other, out);
        self.receive(other, into).await;
        sending.await;
    }

    async fn swap_for(&self, other: Peer, ours: &[u64], count: usize) -> Vec<u64> {
        let theirs = Span::zeroed(count * WORD);
        self.swap(other, &span_of(ours), theirs.clone()).await;
        words_of(&theirs)
    }

    /// Swaps words with `other`, which gives equally many.
    pub(crate) async fn swap_words(&self, other: Peer, ours: &[u64]) -> Vec<u64> {
        self.swap_for(other, ours, ours.len()).await
    }

    pub(crate) async fn swap_lists(&self, other: Peer, ours: &[u64]) -> Vec<u64> {
        let count = self.swap_words(other, &[ours.len() as u64]).await[0];
        self.swap_for(other, ours, count as usize).await
    }
}

impl Team<'_> {
    /// Gives everyone the root's words. Everyone gives equally many.
    pub(crate) async fn share_words(self, root: u32, words: Vec<u64>) -> Vec<u64> {
        let span = span_of(&words);
        self.bcast(&span, root).await;
        words_of(&span)
    }

    pub(crate) async fn share_list(self, root: u32, mut words: Vec<u64>) -> Vec<u64> {
        words.resize(self.share_words(root, vec![words.len() as u64]).await[0] as usize, 0);
        self.share_words(root, words).await
    }

    pub(crate) async fn gather_words(self, mine: u64) -> Vec<u64> {
        self.gather_lists(&[mine]).await
    }

    /// Gives everyone all the lists, which are equally long.
    pub(crate) async fn gather_lists(self, mine: &[u64]) -> Vec<u64> {
        let span = span_of(&mine.repeat(self.size as usize));
        self.allgather(None, &Blocks::Even(span.clone(), mine.len() * WORD)).await;
        words_of(&span)
    }
}

/// Gives everyone the list of the other side's rank 0. It is empty on an intracommunicator.
pub async fn swap_with_remote(call: &Call<'_>, comm: &Comm, ours: Vec<u64>) -> Vec<u64> {
    let Some(remote) = &comm.remote else { return Vec::new() };
    let theirs = if comm.rank == 0 { call.swap_lists(remote.peer(0), &ours).await } else { Vec::new() };
    comm.team(call).share_list(0, theirs).await
}
