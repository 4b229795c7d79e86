//! One receiver and its senders, with the messages between them delivered in any order of the links.

use proptest::prelude::*;
use weft_simulator::seeded;

use super::*;

const RECEIVER: Peer = 0;

enum Packet {
    Eager(usize),
    Flow(Flow, u32),
}

struct Sender {
    ledger: Ledger,
    /// Its account of the receiver, and the receiver's of it.
    own: Account,
    at_receiver: Account,
    outbound: VecDeque<Packet>,
    inbound: VecDeque<(Flow, u32)>,
    /// The lengths of its messages that the receiver holds.
    held: VecDeque<usize>,
    serial: u64,
}

struct Model {
    ledger: Ledger,
    senders: Vec<Sender>,
}

impl Model {
    fn new(limit: usize, ranks: u32, senders: usize) -> Model {
        let ledger = Ledger::new(limit, 0, ranks);
        let sender = |_| Sender {
            ledger: Ledger::new(limit, 0, ranks),
            own: ledger.new_account(),
            at_receiver: ledger.new_account(),
            outbound: VecDeque::new(),
            inbound: VecDeque::new(),
            held: VecDeque::new(),
            serial: 0,
        };
        Model { senders: (0..senders).map(sender).collect(), ledger }
    }

    /// Returns whether the message went eagerly. Only this sender's link moves while it waits for an answer.
    fn send(&mut self, from: usize, len: usize) -> bool {
        let serial = self.senders[from].serial;
        self.senders[from].serial += 1;
        loop {
            let sender = &mut self.senders[from];
            if let Some(rest) = sender.own.credit.checked_sub(cost(len)) {
                sender.own.credit = rest;
                sender.outbound.push_back(Packet::Eager(len));
                return true;
            }
            match sender.ledger.shortage(RECEIVER, serial, len) {
                Shortage::Rendezvous => return false,
                Shortage::Ask => {
                    sender.outbound.push_back(Packet::Flow(Flow::Request, cost(len) - sender.own.credit));
                    sender.ledger.note_request(RECEIVER, sender.serial);
                }
                Shortage::Wait => assert!(self.deliver(from) | self.answer(from), "no answer is on its way"),
            }
        }
    }

    fn deliver(&mut self, from: usize) -> bool {
        let sender = &mut self.senders[from];
        match sender.outbound.pop_front() {
            None => return false,
            Some(Packet::Eager(len)) => sender.held.push_back(len),
            Some(Packet::Flow(flow, amount)) => {
                sender.inbound.extend(self.ledger.receive(
                    from as Peer,
                    &mut sender.at_receiver,
                    flow,
                    amount,
                ));
                for (idle, loan) in if flow == Flow::Request { self.ledger.sweep() } else { Vec::new() } {
                    self.senders[idle as usize].inbound.push_back((Flow::Recall, loan));
                }
            }
        }
        true
    }

    fn answer(&mut self, to: usize) -> bool {
        let sender = &mut self.senders[to];
        let Some((flow, amount)) = sender.inbound.pop_front() else { return false };
        let answer = sender.ledger.receive(RECEIVER, &mut sender.own, flow, amount);
        sender.outbound.extend(answer.map(|(flow, amount)| Packet::Flow(flow, amount)));
        true
    }

    fn receive(&mut self, from: usize) -> bool {
        let sender = &mut self.senders[from];
        let Some(len) = sender.held.pop_front() else { return false };
        if sender.at_receiver.free(len) {
            let amount = self.ledger.return_credit(from as Peer, &mut sender.at_receiver);
            sender.inbound.push_back((Flow::Return, amount));
        }
        true
    }

    fn settle(&mut self) {
        while (0..self.senders.len()).any(|peer| self.deliver(peer) | self.answer(peer)) {}
    }

    /// Returns the cost of the sender's eager messages that have not been received.
    fn unreceived(&self, from: usize) -> usize {
        let sender = &self.senders[from];
        let in_flight = sender
            .outbound
            .iter()
            .filter_map(|it| if let Packet::Eager(len) = it { Some(len) } else { None });
        in_flight.chain(&sender.held).map(|len| cost(*len) as usize).sum()
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_limit_holds_and_a_message_within_the_floor_is_always_eager(
        limit in prop::sample::select(vec![0, 3000, 20_000, 200_000]),
        ranks in prop::sample::select(vec![4, 16, 1000]),
        steps in prop::collection::vec((0..4, 0..4usize, 0..1500usize, 1..12), 0..150),
    ) {
        let mut model = Model::new(limit, ranks, 4);
        for (action, peer, len, repeats) in steps {
            for _ in 0..repeats {
                let is_within_floor = model.unreceived(peer) + cost(len) as usize <= limit / 2 / ranks as usize;
                match action {
                    0 => prop_assert!(model.send(peer, len) || !is_within_floor),
                    1 => _ = model.deliver(peer),
                    2 => _ = model.answer(peer),
                    _ => _ = model.receive(peer),
                }
                let silent_floors = (ranks as usize - 4) * model.ledger.floor;
                prop_assert!((0..4).map(|peer| model.unreceived(peer)).sum::<usize>() + silent_floors <= limit);
            }
        }
        model.settle();
        for (peer, sender) in model.senders.iter().enumerate() {
            let accounted = (sender.own.credit + sender.at_receiver.owed) as usize + model.unreceived(peer);
            prop_assert_eq!(accounted, model.ledger.allowance(peer as Peer));
        }
    }
}

const LIMIT: usize = 128 << 20;
const MANY_RANKS: u32 = 131_072;

#[test]
fn in_a_very_large_job_the_neighbours_of_a_halo_exchange_send_eagerly_and_soon_stop_asking() {
    let mut model = Model::new(LIMIT, MANY_RANKS, 26);
    for round in 0..100 {
        for neighbour in 0..26 {
            assert!(round == 0 || model.senders[neighbour].own.credit >= cost(1024));
            assert!(model.send(neighbour, 1024));
        }
        model.settle();
        assert!((0..26).all(|neighbour| model.receive(neighbour)));
        model.settle();
    }
}

#[test]
fn one_sender_may_fill_the_pool_and_an_idle_loan_goes_to_the_next() {
    let mut model = Model::new(LIMIT, MANY_RANKS, 2);
    for sender in [0, 1] {
        let mut eager = 0;
        for _ in 0..3000 {
            eager += usize::from(model.send(sender, 32 << 10));
            model.settle();
        }
        assert!(eager * (32 << 10) > LIMIT / 2 * 95 / 100, "sender {sender} sent {eager}");
        while model.receive(sender) {}
        model.settle();
    }
}

#[test]
fn ranks_that_all_send_an_even_share_are_all_served() {
    let mut model = Model::new(1 << 20, 64, 64);
    for sender in 0..64 {
        assert!((0..15).all(|_| model.send(sender, 1024 - OVERHEAD)));
    }
}
