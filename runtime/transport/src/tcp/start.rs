//! Reads the settings, and starts listening.

use std::ops::RangeInclusive;
use std::thread::JoinHandle;
use std::time::Duration;

use weft_settings::{NETWORK_TIMEOUT, TCP_EAGER_LIMIT, TCP_FIRST_PORT, TCP_INTERFACES, TCP_LAST_PORT};

use super::card::{self, Card};
use super::dial::Dial;
use super::handshake::Number;
use super::mail::{self, Receiver, Sender};
use super::socket;
use super::switchboard::{Identity, MOST_UNPROVED, News, Order, Switchboard};
use crate::interfaces::{self, Interface};
use crate::{Context, Fault, Secret};

pub struct Options {
    pub interfaces: Vec<String>,
    pub ports: RangeInclusive<u16>,
    pub timeout: Duration,
    pub eager_limit: usize,
}

impl Options {
    pub fn from_settings() -> Result<Options, Fault> {
        let ports = match (TCP_FIRST_PORT.number()?, TCP_LAST_PORT.number()?) {
            (None, None) => 0..=0,
            (first, last) => first.unwrap_or(1024) as u16..=last.map_or(u16::MAX, |last| last as u16),
        };
        if ports.is_empty() {
            return Err(Fault::new("WEFT_TCP_LAST_PORT is below WEFT_TCP_FIRST_PORT; raise it"));
        }
        Ok(Options {
            interfaces: TCP_INTERFACES.list()?,
            ports,
            timeout: Duration::from_secs(NETWORK_TIMEOUT.number()?.unwrap_or_default() as u64),
            eager_limit: TCP_EAGER_LIMIT.number()?.unwrap_or_default(),
        })
    }
}

/// The rank's handle on its switchboard, which stops when this is dropped.
pub struct Exchange {
    pub card: Card,
    pub orders: Sender<Order>,
    pub news: Receiver<News>,
    interfaces: Vec<Interface>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

impl Exchange {
    /// Without a `size`, callers may have any number.
    pub fn start(
        rank: Number,
        size: Option<u32>,
        secret: Secret,
        options: &Options,
    ) -> Result<Exchange, Fault> {
        let interfaces = interfaces::find().cannot("list this host's network interfaces")?;
        let (host, addresses) = (crate::host_name(), interfaces::choose(&interfaces, &options.interfaces));
        if addresses.is_empty() {
            let found: Vec<_> =
                interfaces.iter().map(|it| format!("{} {}", it.name, it.subnet.address)).collect();
            return Err(Fault::new(match found.join(", ") {
                found if found.is_empty() => format!("{host} has no network interface that is up"),
                found => format!(
                    "WEFT_TCP_INTERFACES is {:?}, but {host} has only {found}; name one of these",
                    options.interfaces.join(",")
                ),
            }));
        }
        socket::make_room_for(size.map_or(0, u64::from) + MOST_UNPROVED as u64);
        let listener = socket::listen(&addresses, options.ports.clone()).cannot(&format!(
            "listen on {host} (each rank needs a port from WEFT_TCP_FIRST_PORT to WEFT_TCP_LAST_PORT)"
        ))?;
        let port = listener.local_addr().cannot("find the listening port")?.port();
        let card = Card { host, network: card::this_network(), secret, port, addresses: addresses.clone() };

        let (orders, their_orders) = mail::channel().cannot("create an event descriptor")?;
        let (their_news, news) = mail::channel().cannot("create an event descriptor")?;
        let identity = Identity { rank, size: size.map_or(Number::MAX, Number::from), secret, addresses };
        let switchboard = Switchboard::new(identity, listener, options.timeout, their_news);
        let thread = crate::background::spawn("weft-tcp", move || switchboard.run(&their_orders));
        let thread = Some(thread.cannot("start a thread")?);
        Ok(Exchange { card, orders, news, interfaces, thread, process: std::process::id() })
    }

    pub fn dial(&self, peer: Number, card: &Card) {
        let dial = Dial::new(card.secret, card.routes(&self.card.network, &self.interfaces));
        self.orders.send(Order::Dial(peer, Box::new(dial)));
    }

    pub fn interface_of(&self, address: std::net::IpAddr) -> Option<&str> {
        self.interfaces.iter().find(|it| it.subnet.address == address.to_canonical()).map(|it| &it.name[..])
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // A fork of the rank has no such thread.
        if let Some(thread) = self.thread.take().filter(|_| self.process == std::process::id()) {
            self.orders.send(Order::Stop);
            let _ = thread.join();
        }
    }
}
