//! The coming and going of connections, and what becomes of the work of one that fails.

use super::channel::{Tally, Waiting};
use super::connection::{Connection, Endpoint, Established};
use super::device::Event;
use super::health::Cause;
use super::network::{Errand, Network};
use crate::{ConnectionBudget, Fault, Peer};

impl Network {
    /// Takes a new connection into use, and returns its place. It fails if there are no buffers for it.
    pub fn adopt(&mut self, established: Established) -> Result<usize, Fault> {
        let rails = self.outbox.rails.clone();
        let Established { greeting, rail, .. } = established;
        let (peer, is_own) = (greeting.rank, greeting.rank == rails.rank);
        // One more buffer is for the last packet.
        let buffers = if is_own { 0 } else { rails.options.first_window + 1 };
        self.stock.provide(rail, buffers)?;
        let tally = if greeting.is_stripe {
            Some(Tally::default())
        } else {
            self.past(peer).tally.resume(greeting.acknowledged)
        };
        let (place, serial) = (self.connections.vacancy(), self.next_serial());
        let mut connection =
            Connection::new(established, (place, serial), tally.unwrap_or_default(), rails.len());
        connection.last_use = self.budget.note_use();
        connection.health.may_speak |= is_own;
        if let Err(fault) = self.stock.promise(&mut connection.claim, &connection.endpoint.pair, buffers) {
            self.ask(Errand::Fail(fault));
        }
        if tally.is_none() {
            connection.abandon();
            let reason = "messages that a device had acknowledged went with it".into();
            self.ask(Errand::Lost { peer, rail, reason });
        }
        if !greeting.is_stripe {
            let (their_rail, keys) = std::mem::take(&mut self.channel(peer).keys);
            let is_good =
                |(_, key): &(u32, Option<u32>)| key.is_some() && their_rail == connection.path.theirs;
            connection.accesses.keys = keys.into_iter().filter(is_good).collect();
        }
        self.connections.insert(place, connection);

        let channel = self.channel(peer);
        if greeting.is_stripe {
            channel.stripes.push(place);
        } else {
            channel.main = Some(place);
            channel.silence = None;
            channel.past.generation = greeting.generation;
            channel.past.has_connected = true;
            rails.keep_alive.forget_sleep(peer);
            self.withdraw_demand(peer);
            if let Some((_, cause)) = self.detour.take_if(|(failed, _)| *failed == peer) {
                self.tell_of_detour(cause);
            }
        }
        self.outbox.counters.most_connections = self.outbox.counters.most_connections.max(self.held() as u64);
        self.serve(peer);
        self.review(place);
        self.wake_rank();
        self.outbox.summons.call_thread();
        Ok(place)
    }

    fn tell_of_detour(&mut self, cause: String) {
        if !std::mem::replace(&mut self.has_told_of_detour, true) {
            self.ask(Errand::Say(format!("{cause}; the job goes on over the other ports")));
        }
    }

    /// Does on the progress thread what keeps peers from waiting for this rank, and destroys the connections that are
    /// over.
    pub fn stand_in(&mut self) {
        if !self.is_asleep {
            self.arm_for_thread();
        }
        self.take_events();
        self.catch_up();
        for place in self.connections.places() {
            if self.connections[place].settle() {
                // What the device has acknowledged is never sent again.
                self.catch_up();
                self.remove(place);
            }
        }
        if !self.backlog.is_empty() {
            self.wake_rank();
        }
    }

    /// Has the connections that were used longest ago close, until `shortfall` are about to be gone. Stripes go first.
    pub fn make_room(&mut self, shortfall: usize) {
        let going = self.connections.iter().filter(|it| it.is_making_way()).count();
        let rank = self.outbox.rails.rank;
        for _ in going..shortfall {
            let candidates = |spare_only: bool| {
                let all =
                    self.connections.places().into_iter().map(|place| (&self.connections[place], place));
                let able = all.filter(move |(it, _)| {
                    it.may_make_way()
                        && it.peer != rank
                        && (!spare_only || it.is_stripe || it.closing.is_parted())
                });
                ConnectionBudget::choose_to_close(able.map(|(it, place)| (it.last_use, place)))
            };
            let Some(place) = candidates(true).or_else(|| candidates(false)) else { return };
            self.connections[place].make_way();
            self.review(place);
            self.outbox.summons.call_thread();
        }
    }

    /// Ends a connection that its peer no longer has.
    pub fn replace(&mut self, place: usize) {
        self.catch_up();
        if self.connections[place].settle() {
            self.remove(place);
        } else {
            self.connections[place].abandon();
        }
    }

    /// Destroys a connection that has settled, and has its channel take back what it did not finish.
    fn remove(&mut self, place: usize) {
        self.connections[place].flush();
        let has_left = self.has_left(self.connections[place].peer);
        let Some(connection) = self.connections.remove(place) else { return };
        let Connection { peer, path, is_stripe, endpoint: Endpoint { pair, id }, closing, health, .. } =
            connection;
        drop((pair, id));
        self.rings.retain(|it| *it != place);
        self.listed.retain(|it| *it != place);
        self.outbox.under_way -= connection.under_way;
        self.outbox.counters.closed += u64::from(closing.is_closed() && !closing.is_parted());
        connection.reads.into_iter().for_each(|token| self.outbox.finish_piece(token, false));

        let Some(channel) = self.channels.get_mut(&peer) else { return };
        if !is_stripe {
            channel.keys = (path.theirs, connection.accesses.keys.clone());
        }
        let can_repeat = connection.accesses.salvage(&mut self.outbox, &mut channel.accesses);
        for (mut buffer, len) in connection.lent.into_iter().rev() {
            if len > 0 {
                // SAFETY: the packet's messages are that long, and the device has finished with it.
                let messages = unsafe { buffer.bytes(len) }.into();
                channel.packets.push_front(Waiting { messages, is_repeat: true });
            }
            self.outbox.free.push(buffer);
        }
        channel.stripes.retain(|it| *it != place);
        if !is_stripe {
            channel.main = None;
            channel.past.tally = connection.tally;
            channel.past.has_left |= closing.has_peer_left();
        }

        let is_needless = closing.is_closed() || closing.has_peer_left() || has_left || !health.may_speak;
        match health.failure {
            Some((_, reason)) if !can_repeat => {
                self.lose(
                    peer,
                    path.ours,
                    format!("{reason}, and an atomic operation may or may not have been applied"),
                );
            }
            None | Some((Cause::Replaced, _)) => {}
            Some(_) if is_needless => {}
            Some((cause, reason)) if is_stripe || (cause == Cause::Path && connection.has_alternative) => {
                channel.past.failed_paths.insert(path);
                self.outbox.counters.failovers += 1;
                let port = self.outbox.rails.devices[path.ours].port.name();
                let cause = format!("{port} no longer reaches rank {peer}: {reason}");
                if is_stripe {
                    self.tell_of_detour(cause);
                } else {
                    channel.silence = Some(health.quiet_ticks).filter(|_| !self.is_leaving);
                    self.detour = Some((peer, cause));
                }
            }
            Some((_, reason)) => self.lose(peer, path.ours, reason),
        }
        self.serve(peer);
        // The next queue pair may get the same number, so nothing of this one's may be left in the queues.
        while self.reap_batch(path.ours) {}
        self.catch_up();
        // SAFETY: the queue pair has been destroyed.
        unsafe { self.stock.release(connection.claim) };
        self.wake_rank();
    }

    fn lose(&mut self, peer: Peer, rail: usize, reason: String) {
        if self.is_closing {
            self.channel(peer).past.has_left = true;
        } else {
            // The job is about to end, and no call is to be made meanwhile.
            self.channel(peer).is_demanded = true;
            self.ask(Errand::Lost { peer, rail, reason });
        }
    }

    /// Returns the peers whose requests have been accepted, and whose first packets have yet to come.
    pub fn awaited_connectors(&self) -> Vec<Peer> {
        self.connections.iter().filter(|it| !it.health.may_speak && !it.is_stripe).map(|it| it.peer).collect()
    }

    /// Counts a tick on every connection. `stopped` are those of the awaited connectors that are stopped.
    pub fn tick(&mut self, stopped: &[Peer]) {
        for connection in self.connections.iter_mut() {
            connection.tick(&mut self.outbox, stopped.contains(&connection.peer));
        }
        for channel in self.channels.values_mut() {
            (channel.wanted_stripes, channel.tried_stripes) = (0, 0);
        }
    }

    /// Takes what the devices report of themselves. Ports of one device may share their events.
    fn take_events(&mut self) {
        let devices = self.outbox.rails.devices.clone();
        for device in devices.iter() {
            while let Some((event, words)) = device.next_event() {
                for (rail, same) in
                    devices.iter().enumerate().filter(|(_, it)| it.port.device == device.port.device)
                {
                    match event {
                        Event::Port(None, _) => self.lose_device(rail, device.broken(&words)),
                        Event::Port(Some(number), is_up) if number == same.port.number => {
                            self.set_port(
                                rail,
                                (!is_up).then(|| format!("{} reports {words:?}", same.port.name())),
                            );
                        }
                        Event::Pair(number) if let Some(place) = self.connections.find(rail, number) => {
                            self.connections[place]
                                .health
                                .fail(Cause::Fault, format_args!("the device reports {words:?}"));
                        }
                        Event::Queue => self.ask(Errand::Fail(device.broken(&words))),
                        _ => {}
                    }
                }
            }
        }
    }

    fn has_another_port(&self, rail: usize) -> bool {
        self.outbox.rails.devices.iter().enumerate().any(|(other, device)| other != rail && device.is_up())
    }

    /// Notes that a port has come up, or why it is down. The last port's connections are kept, since it may be back
    /// within the timeout.
    fn set_port(&mut self, rail: usize, account: Option<String>) {
        self.outbox.rails.devices[rail].set_up(account.is_none());
        if let Some(account) = account.clone().filter(|_| self.has_another_port(rail)) {
            for connection in self.connections.iter_mut().filter(|it| it.path.ours == rail) {
                connection.health.fail(Cause::Path, "the port is down");
            }
            self.outbox.summons.call_thread();
            self.tell_of_detour(account);
        }
        self.accounts[rail] = account;
    }

    /// Goes on without a device that has failed, if there is another.
    #[cold]
    pub fn lose_device(&mut self, rail: usize, fault: Fault) {
        if !self.has_another_port(rail) {
            self.ask(Errand::Fail(fault));
        } else if self.outbox.rails.devices[rail].is_up() {
            self.set_port(rail, Some(fault.to_string()));
        }
    }

    /// Whether a new connection from `peer` would miss this rank's goodbye.
    pub fn is_gone_for(&self, peer: Peer) -> bool {
        self.is_leaving && self.channels.get(&peer).is_none_or(|it| it.main.is_none() && !it.has_work())
    }

    /// Takes one step towards leaving the job. Returns whether all that was sent will arrive without this rank.
    pub fn leave(&mut self) -> bool {
        self.is_closing = true;
        // What the thread has taken in may need an answer.
        if !self.waiting.is_empty() || (!self.is_leaving && !self.backlog.is_empty()) {
            return false;
        }
        self.is_leaving = true;
        let mut has_left_all = true;
        for place in self.connections.places() {
            let connection = &mut self.connections[place];
            if connection.peer != self.outbox.rails.rank
                && (connection.health.may_speak || !connection.is_stripe)
            {
                connection.closing.begin();
                if connection.closing.is_draining() {
                    connection.drain(&mut self.outbox, true);
                }
                has_left_all &= connection.may_be_left();
            }
        }
        has_left_all
    }
}
