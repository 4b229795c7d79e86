//! The memory that the transport pins, apart from the program's own.

use super::buffer::Buffer;
use super::keep_alive::KeepAliveTarget;
use super::options::{first_window, packet_len};
use super::rails::{DEPTH, MOST_LENT, MOST_REQUESTS};
use super::{connect, outbox, ring, stock};

const EAGER_LIMIT: usize = 8 << 10;
const RECEIVE_BUFFERS: usize = 4096;
/// What mlx5 takes for a request with its inline data, for a completion, and for an entry of a shared receive queue.
const REQUEST: usize = 512;
const COMPLETION: usize = 64;
const RECEIVE: usize = 32;

/// Returns the most bytes that a rank pins for verbs with the default settings, in a job of `ranks`, if it has held so
/// many `connections` at once on each of so many `ports`. The sizes of the queues are those of mlx5.
pub fn verbs_pinned_bytes(ranks: u32, connections: usize, ports: usize) -> usize {
    let promised = connections * (usize::from(first_window(ranks)) + 1);
    let receives = (ports * promised + MOST_LENT as usize).next_multiple_of(stock::BUFFERS_AT_A_TIME);
    let buffers = (receives + outbox::MOST_BUFFERS) * Buffer::stride(packet_len(EAGER_LIMIT));
    let queues = 2 * MOST_REQUESTS as usize * COMPLETION + RECEIVE_BUFFERS * (COMPLETION + RECEIVE);
    buffers
        + connections * DEPTH as usize * REQUEST
        + connections.min(ring::MOST_RINGS) * ring::LEN
        + ports * (queues + connect::pinned_by_a_port())
        + KeepAliveTarget::len(ranks, ports)
}

#[test]
fn a_rank_pins_under_64_mebibytes_however_its_connections_move_between_four_ports() {
    let [eager_limit, buffers] = [&weft_settings::VERBS_EAGER_LIMIT, &weft_settings::VERBS_RECEIVE_BUFFERS];
    assert_eq!(
        [eager_limit, buffers].map(|it| it.number().unwrap()),
        [Some(EAGER_LIMIT), Some(RECEIVE_BUFFERS)]
    );
    let [one, four] = [1, 4].map(|ports| verbs_pinned_bytes(131_072, 256, ports));
    assert!(one < 32 << 20 && four < 64 << 20, "{one} and {four}");
}
