//! Delivery of words to ranks that do not know who has any for them. As in Bruck's algorithm, a word travels one hop for
//! each bit of its distance, so a rank talks to 2⌈log p⌉ others whoever the words are for.

use crate::Span;
use crate::collective::Team;
use crate::words::{span_of, words_of};

/// A word on its way: the ranks of its destination and its origin, in that order, and then the word itself.
type Parcel = [u64; 2];

impl Team<'_> {
    /// Takes each word to its rank. Returns those for this one with their origins, in the order of the origins and then as
    /// they were given. The least of all the ranks' `numbers` is found on the way, and returned too.
    pub(crate) async fn route(
        self,
        words: impl Iterator<Item = (u32, u64)>,
        mut number: u64,
    ) -> (Vec<(u32, u64)>, u64) {
        let address = |to: u32| u64::from(to) << 32 | u64::from(self.rank);
        let mut held: Vec<Parcel> = words.map(|(to, word)| [address(to), word]).collect();
        for distance in self.distances() {
            let moves =
                |[address, _]: &mut Parcel| self.before((*address >> 32) as u32, self.rank) & distance != 0;
            let leaving = Vec::from_iter(held.extract_if(.., moves));
            let (arrived, theirs) = self.shift_list(distance, leaving.as_flattened(), number).await;
            held.extend_from_slice(arrived.as_chunks().0);
            number = number.min(theirs);
        }
        held.sort_by_key(|[address, _]| *address);
        (held.into_iter().map(|[address, word]| (address as u32, word)).collect(), number)
    }

    /// Sends a list and a number to the rank that is `distance` ahead, and returns those of the rank as far behind.
    async fn shift_list(self, distance: u32, list: &[u64], number: u64) -> (Vec<u64>, u64) {
        let (to, from) = (self.after(self.rank, distance), self.before(self.rank, distance));
        let sending_header = self.send(to, &span_of(&[list.len() as u64, number]));
        let sending_list = (!list.is_empty()).then(|| self.send(to, &span_of(list)));
        let header = span_of(&[0; 2]);
        self.receive(from, header.clone()).await;
        let header = words_of(&header);
        let arrived = Span::zeroed(header[0] as usize * size_of::<u64>());
        if !arrived.is_empty() {
            self.receive(from, arrived.clone()).await;
        }
        sending_header.await;
        if let Some(sending) = sending_list {
            sending.await;
        }
        (words_of(&arrived), header[1])
    }
}

#[cfg(test)]
mod tests {
    use crate::simulator::simulate;

    #[test]
    fn every_word_reaches_its_rank_in_the_order_of_the_origins() {
        for (size, seed) in [1, 2, 3, 7, 16, 21].into_iter().zip(0..) {
            // Rank 0 has words for everyone, and every third rank has none.
            let words_from = |from: u32| {
                let count = if from == 0 { 2 * size } else { from % 3 };
                (0..count).map(move |word| ((from * 5 + word) % size, u64::from(from * 100 + word)))
            };
            let arrived = simulate(size, 3, seed, async |comm| {
                comm.team(&comm.next_call())
                    .route(words_from(comm.rank), (10 + size - comm.rank).into())
                    .await
            });
            for (arrived, rank) in arrived.into_iter().zip(0..) {
                let from = |from| {
                    words_from(from).filter(move |(to, _)| *to == rank).map(move |(_, word)| (from, word))
                };
                assert_eq!(arrived, (Vec::from_iter((0..size).flat_map(from)), 11), "{size} ranks");
            }
        }
    }
}
